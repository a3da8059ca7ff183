package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/group/report"
)

var groupKinds = []string{
	"rebalance", "member-dropped", "member-left", "static-rejoin", "group-stable", "group-empty", "group-deleted", "offsets-deleted", "limit", "restart",
}

// javaPollTimeout is in the reason with which the Java consumer leaves when it has not been polled.
const javaPollTimeout = "poll timeout has expired"

// routineReasons are those of every first join, by franz-go and by Java.
var routineReasons = []string{"beginning to manage the group lifecycle", "need to re-join with the given member-id"}

// groupEpisodes has one for each thing that a member did. The end of a rebalance is told with the last of them.
func (e *explanation) groupEpisodes(id string) (episodes []episode) {
	decisions := e.recall(group.Subject(id), groupKinds...)
	changes := make([]report.Change, len(decisions))
	for i, kept := range decisions {
		changes[i], _ = bus.ReadFacts[report.Change](kept.Facts)
	}
	var began time.Time
	lastChange := 0
	for i, kept := range decisions {
		told, change := plainly(kept), changes[i]
		switch kind := kept.Event.Kind; {
		case kind == "group-stable" || kind == "group-empty":
			if settled, _ := bus.ReadFacts[report.Settled](kept.Facts); !began.IsZero() && kind == "group-empty" {
				episodes[lastChange].text += " That left the group empty."
			} else if !began.IsZero() {
				episodes[lastChange].text += fmt.Sprintf(" The rebalance took %s, and ended with %s.", span(told.at.Sub(began)), counted(settled.Members, "member"))
			}
			began = time.Time{}
			continue
		case kind == "limit" && repeated(decisions, i):
			continue
		case kind == "group-deleted":
			told.text = fmt.Sprintf("the group was deleted, because %s.", kept.Event.Cause)
		case kind == "offsets-deleted":
			told.text = fmt.Sprintf("some of its offsets were deleted, because %s.", kept.Event.Cause)
		case change.Trigger != "":
			if kind == "rebalance" && began.IsZero() {
				began = told.at
			}
			// A member's exit is decided just before the rebalance that it causes.
			if kind == "rebalance" && i > 0 && decisions[i-1].Event.Kind != kind && changes[i-1].Trigger == change.Trigger && changes[i-1].Member.ID == change.Member.ID {
				continue
			}
			cameBack := slices.ContainsFunc(changes[i+1:], func(later report.Change) bool {
				return later.Trigger == report.Joined && later.Member.ID == change.Member.ID
			})
			told.first, lastChange = change.First, len(episodes)
			if told.text, told.advice = describeChange(change, kept.Event.Cause, cameBack); kind == "static-rejoin" {
				told.text += " It got its partitions back, with no rebalance."
			}
		}
		episodes = append(episodes, told)
	}
	return episodes
}

func describeChange(change report.Change, cause string, cameBack bool) (text, advice string) {
	m := change.Member
	name, saying := who(m), ""
	if change.Reason != "" && !slices.ContainsFunc(routineReasons, func(routine string) bool { return strings.HasPrefix(change.Reason, routine) }) {
		saying = ", saying " + fmt.Sprintf("%q", change.Reason)
	}
	poll := fmt.Sprintf("max.poll.interval.ms (%s)", words.Duration(m.RebalanceTimeout))
	pollSooner := fmt.Sprintf("Have client %s spend less time between polls, as with a lower max.poll.records, or raise its %s.", quote(m.Client.ID), poll)
	// franz-go never leaves for a late poll, so it is among those that the coordinator drops.
	answerSooner := pollSooner + " In franz-go that is RebalanceTimeout."
	switch change.Trigger {
	case report.Joined:
		return name + " joined" + saying + ".", ""
	case report.Left:
		return describeLeaving(change, poll, pollSooner, cameBack)
	case report.Removed:
		return "an operator removed " + name + saying + ".", ""
	case report.Paused:
		return name + " stopped, and kept its place for its next run.", ""
	case report.Restarted:
		return name + " started again" + saying + ".", ""
	case report.Resubscribed:
		if topics := describeTopics(change, "adding %s", "dropping %s"); topics != "" {
			return fmt.Sprintf("%s changed its subscription, %s.", name, topics), ""
		}
		return name + " changed its assignor.", ""
	case report.Rejoined:
		switch {
		case change.Assignor == "cooperative-sticky":
			return name + " joined again" + saying + ", as a cooperative member does once it has given up partitions.", ""
		case saying == "":
			return name + " asked for a rebalance with the same topics, and gave no reason.", ""
		}
		return name + " asked for a rebalance" + saying + ".", ""
	case report.TopicsChanged:
		if topics := describeTopics(change, "%s was created", "%s was deleted"); topics != "" {
			return "the group's topics changed: " + topics + ".", ""
		}
	case report.MissedHeartbeats:
		session := fmt.Sprintf("%s (%s)", sessionSetting(change.ConsumerProtocol), words.Duration(m.SessionTimeout))
		text = fmt.Sprintf("%s was dropped, because it sent no heartbeat for %s.", name, session)
		advice = fmt.Sprintf("See whether client %s crashed, was paused, as by garbage collection, or lost its network. If such pauses are normal, raise %s.", quote(m.Client.ID), session)
		switch {
		case m.InstanceID != "" && !change.ConsumerProtocol:
			return text + fmt.Sprintf(" A static member also falls silent when it is closed, or breaks %s.", poll), advice
		case change.ConsumerProtocol && !tooYoung(change):
			return text + fmt.Sprintf(" Under the consumer protocol, librdkafka also falls silent when it breaks %s.", poll), advice
		}
		return text, advice
	case report.MissedJoin:
		return fmt.Sprintf("%s was dropped, because it did not join the rebalance within %s, though its session was alive.", name, poll), answerSooner
	case report.MissedSync:
		return fmt.Sprintf("%s was dropped, because it joined the rebalance but did not ask for its assignment within %s.", name, poll), answerSooner
	case report.MissedRevocation:
		return fmt.Sprintf("%s was dropped, because it did not give up its partitions within %s, though its session was alive.", name, poll), answerSooner
	case report.TooLarge:
		if m.ID != "" {
			return fmt.Sprintf("%s was dropped, because %s.", name, cause), "Run fewer consumers in the group, or raise group.max.size."
		}
	case report.MissedFirstRebalance:
		return name + " was dropped, because the rebalance that it had joined did not end in time. Its client joins again by itself.", ""
	}
	return fmt.Sprintf("a rebalance began, because %s.", cause), ""
}

// tooYoung reports whether a member cannot yet have broken max.poll.interval.ms. Its
// client's clock started a little before ours.
func tooYoung(change report.Change) bool {
	return change.Tenure > 0 && change.Tenure < change.Member.RebalanceTimeout*9/10
}

// describeLeaving tells a close from a poll that came too late. Only Java says which, and only
// under the classic protocol; librdkafka leaves alike for both.
func describeLeaving(change report.Change, poll, pollSooner string, cameBack bool) (text, advice string) {
	name := who(change.Member)
	switch {
	case strings.Contains(change.Reason, javaPollTimeout):
		return fmt.Sprintf("%s left, saying that it had not been polled within %s.", name, poll), pollSooner
	case change.Reason != "":
		return fmt.Sprintf("%s left, saying %q.", name, change.Reason), ""
	}
	text = name + " left, and gave no reason."
	if change.ConsumerProtocol {
		text = name + " left, and gave no reason, as the consumer protocol has no room for one."
	}
	switch {
	case tooYoung(change):
		return text + fmt.Sprintf(" It was most likely closed: after %s as a member, it was too soon to break %s.", span(change.Tenure), poll), ""
	case cameBack:
		return text + fmt.Sprintf(" The same process joined again later, so it most likely broke %s.", poll), pollSooner
	case change.ConsumerProtocol:
		text += fmt.Sprintf(" Either it was closed, or it broke %s: Java leaves in this way for both.", poll)
	default:
		text += fmt.Sprintf(" Either it was closed, or it broke %s: librdkafka leaves in this way for both.", poll)
	}
	return text, fmt.Sprintf("If client %s was not closed, look in its log for \"maximum poll interval\" or \"poll timeout\"; then poll sooner, or raise %s.", quote(change.Member.Client.ID), poll)
}

func describeTopics(change report.Change, added, removed string) string {
	var parts []string
	for _, name := range change.Removed {
		parts = append(parts, fmt.Sprintf(removed, quote(name)))
	}
	for _, name := range change.Added {
		parts = append(parts, fmt.Sprintf(added, quote(name)))
	}
	return words.Series(parts)
}
