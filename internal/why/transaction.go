package why

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/log"
)

var transactionKinds = []string{"transaction-aborted", "producer-fenced", "refused-producer", "transactional-id-expired", "limit", "restart"}

// transaction reports false if there is no such transactional id, and no memory of one.
func (e *explanation) transaction(id string) bool {
	home := e.cluster.Home(transaction.Topic, id)
	if home == nil {
		return e.unknowable()
	}
	said := len(e.Findings)
	heard, t := e.coordinator("transaction "+quote(id), home), e.cluster.Transaction(id)
	episodes := e.transactionEpisodes(id)
	switch {
	case t == nil && heard && len(e.Findings) > said && len(episodes) == 0:
		e.say("There is no transactional id %s yet, and a producer cannot claim one until that is mended.", quote(id))
	case t == nil && heard && len(episodes) == 0:
		return false
	case t == nil && heard:
		e.say("There is no transactional id %s now.", quote(id))
	case t == nil:
	case t.Silent:
		e.trouble("The actor of transaction %s on %v is restarting, or is too busy to answer.", quote(id), t.Coordinator)
	default:
		e.progress(t)
		e.holdings(t)
	}
	e.retell(e.moves(home, episodes), home, transaction.Subject(id), transactionKinds)
	return true
}

func ending(t *inspect.Transaction) bool {
	return t.State == kmsg.TransactionStatePrepareCommit || t.State == kmsg.TransactionStatePrepareAbort
}

// progress says where a transaction stands, and what keeps it there.
func (e *explanation) progress(t *inspect.Transaction) {
	name, deadline := quote(t.ID), t.Began.Add(t.Timeout)
	outcome := "aborted"
	if t.State == kmsg.TransactionStatePrepareCommit || t.State == kmsg.TransactionStateCompleteCommit {
		outcome = "committed"
	}
	switch {
	case t.State == kmsg.TransactionStateOngoing && e.age(deadline) > 0:
		e.trouble("Transaction %s has been open for %s, past its transaction.timeout.ms (%s). Its coordinator, %v, aborts it as soon as it can store that.",
			name, span(e.age(t.Began)), words.Duration(t.Timeout), t.Coordinator)
	case t.State == kmsg.TransactionStateOngoing:
		e.say("Transaction %s has been open for %s, since %s. Its transaction.timeout.ms is %s, so it is aborted at %s unless its producer ends it first.",
			name, span(e.age(t.Began)), e.clock(t.Began), words.Duration(t.Timeout), e.clock(deadline))
	case ending(t) && e.age(t.Updated) < noticeable:
		e.say("Transaction %s is being %s, and its markers are on their way.", name, outcome)
	case ending(t):
		e.trouble("Transaction %s was %s at %s, but after %s it still lacks its marker in %s. Its producer cannot begin another until then.",
			name, outcome, e.clock(t.Updated), span(e.age(t.Updated)), some(t.Partitions, inspect.PartitionName.String))
		e.stuckMarkers(t)
	case t.State == kmsg.TransactionStateEmpty:
		e.say("Transactional id %s has no open transaction: its producer has begun none since it got epoch %d, at %s.", name, t.ProducerEpoch, e.clock(t.Updated))
	default:
		e.say("Transactional id %s has no open transaction. Its last began at %s, and was %s at %s.", name, e.clock(t.Began), outcome, e.clock(t.Updated))
	}
}

func (e *explanation) stuckMarkers(t *inspect.Transaction) {
	home := e.cluster.Home(transaction.Topic, t.ID)
	if home.LeaderReport() != nil && home.LeaderReport().NoRoomOn == 0 && e.hindrance(home) {
		return // No marker leaves before the outcome is stored.
	}
	for _, name := range t.Partitions[:min(len(t.Partitions), listed)] {
		if p := e.cluster.Partition(name); p != nil && p.Described && !e.hindrance(p) {
			e.say("Partition %v is well, so the marker or its answer is lost between the coordinator, %v, and the leader, %v. It is sent again every second.", name, t.Coordinator, p.Leader)
			e.advise("Check the bus between %v and %v; `troupe trace --transaction %s` shows the markers.", t.Coordinator, p.Leader, argument(t.ID, "ID"))
		}
	}
}

// holdings says whose reading a transaction holds back.
func (e *explanation) holdings(t *inspect.Transaction) {
	var held []string
	unseen, behind := 0, false
	for _, name := range t.Partitions {
		p := e.cluster.Partition(name)
		if name.Topic == group.Topic {
			e.say("The transaction holds offsets of a group, whose new members must wait for it.")
			continue
		}
		if p == nil || p.LeaderReport() == nil {
			unseen++
			continue
		}
		open := p.LeaderReport().Open
		switch at := slices.IndexFunc(open, func(s log.ProducerState) bool { return s.ID == t.ProducerID }); {
		case at < 0 || open[at].TransactionStart >= p.HighWatermark:
		case at > 0:
			held = append(held, fmt.Sprintf("%v at offset %d (behind an older transaction)", name, open[at].TransactionStart))
			if !behind {
				e.advise("Ask `troupe why partition %s` about the older transaction: its readers wait until both have ended.", argument(name.String(), "TOPIC/N"))
			}
			behind = true
		default:
			held = append(held, fmt.Sprintf("%v at offset %d (by %s)", name, open[at].TransactionStart, counted(p.HighWatermark-open[at].TransactionStart, "record")))
		}
	}
	if len(held) > 0 {
		e.say("The transaction holds back read_committed readers of %s.", some(held, func(text string) string { return text }))
		e.adviseEnding(t)
	}
	if unseen > 0 {
		e.admit("Of its %s, %d %s not looked at or gave no answer.", counted(len(t.Partitions), "partition"), unseen, choose(unseen, "was", "were"))
	}
}

func (e *explanation) adviseEnding(t *inspect.Transaction) {
	if t.State == kmsg.TransactionStateOngoing && e.age(t.Began) >= noticeable {
		e.Healthy = false
		e.advise("Have the producer of %s commit sooner. If it is gone, start it again, or run `troupe transaction abort %s`, which also fences it.",
			quote(t.ID), argument(t.ID, "ID"))
	}
}

func (e *explanation) transactionOf(producer batch.ProducerID) *inspect.Transaction {
	if at := slices.IndexFunc(e.cluster.Transactions, func(t inspect.Transaction) bool { return t.ProducerID == producer }); at >= 0 {
		return &e.cluster.Transactions[at]
	}
	return nil
}

// heldReaders names the transaction, if any, that keeps a partition's last stable offset back.
func (e *explanation) heldReaders(p *inspect.Partition) {
	leader := p.LeaderReport()
	if leader == nil || len(leader.Open) == 0 || p.LastStable >= p.HighWatermark || leader.Open[0].TransactionStart > p.LastStable {
		return
	}
	oldest := leader.Open[0]
	effect := fmt.Sprintf("holds back read_committed readers of %v at offset %d, %s short of the high watermark",
		p.Name(), p.LastStable, counted(p.HighWatermark-p.LastStable, "record"))
	t := e.transactionOf(oldest.ID)
	switch {
	case t != nil && slices.Contains(t.Partitions, p.Name()):
		e.say("Transaction %s %s.", quote(t.ID), effect)
		e.coordinator("transaction "+quote(t.ID), e.cluster.Home(transaction.Topic, t.ID))
		e.progress(t)
		e.adviseEnding(t)
	case t != nil && e.age(t.Updated) < patience:
		// It has ended between the two answers.
	case !slices.Contains(e.cluster.Sought, oldest.ID):
		e.say("A transaction of producer %d %s.", oldest.ID, effect) // It began while the brokers were being asked.
	case !e.everyTransactionHeard():
		e.trouble("A transaction of producer %d %s.", oldest.ID, effect)
		e.admit("The transactional id of producer %d is not known, since some transaction coordinators do not answer.", oldest.ID)
		e.advise("Bring back the leaders of %s, which end transactions.", transaction.Topic)
	default:
		e.trouble("A transaction of producer %d %s. It hangs: no coordinator knows of it, so no timeout will end it.", oldest.ID, effect)
		e.advise("Run `troupe transaction abort --topic %s --partition %d --start-offset %d`.", argument(p.Topic, "TOPIC"), p.Index, oldest.TransactionStart)
	}
}

func (e *explanation) everyTransactionHeard() bool {
	for index := range int32(e.cluster.PartitionCounts[transaction.Topic]) {
		p := e.cluster.Partition(inspect.PartitionName{Topic: transaction.Topic, Index: index})
		if p == nil || !e.broker(p.Leader).Serving || slices.Contains(e.broker(p.Leader).UnheardShards[p.Topic], index) {
			return false
		}
	}
	return !slices.ContainsFunc(e.cluster.Transactions, func(t inspect.Transaction) bool { return t.Silent })
}

func (e *explanation) transactionEpisodes(id string) (episodes []episode) {
	var last bus.Kept
	decisions := e.recall(transaction.Subject(id), transactionKinds...)
	for i, kept := range decisions {
		told, kind := plainly(kept), kept.Event.Kind
		facts, _ := bus.ReadFacts[transaction.Interruption](kept.Facts)
		earlier, _ := bus.ReadFacts[transaction.Interruption](last.Facts)
		repeats := kind == "refused-producer" && last.Event.Kind == kind || kind == "limit" && repeated(decisions, i) ||
			kind == "producer-fenced" && last.Event.Kind == "transaction-aborted" && earlier.Trigger == transaction.Claimed
		if last = kept; repeats {
			continue
		}
		open := span(told.at.Sub(time.UnixMilli(int64(facts.Began))))
		switch {
		case kind == "refused-producer":
			told.text = "a request from a producer that had been fenced was refused."
			told.advice = "A producer that was fenced must be closed. Give each producer that runs at the same time its own transactional.id."
			if earlier.Trigger == transaction.TimedOut {
				told.text, told.advice = "its producer carried on with the transaction that had timed out, and was refused.", ""
			}
		case kind == "producer-fenced":
			told.text = fmt.Sprintf("a new producer (%v) claimed the id, which fenced the one before.", facts.By)
		case kind == "transactional-id-expired":
			told.text = fmt.Sprintf("the id was forgotten, because %s.", kept.Event.Cause)
		case facts.Trigger == transaction.TimedOut:
			told.text = fmt.Sprintf("the coordinator aborted a transaction and fenced its producer, because it had been open for transaction.timeout.ms (%s).", words.Duration(facts.Timeout))
			told.advice = fmt.Sprintf("End each transaction within transaction.timeout.ms (%s), or raise that.", words.Duration(facts.Timeout))
		case facts.Trigger == transaction.Claimed:
			told.text = fmt.Sprintf("a new producer (%v) claimed the id. That aborted a transaction which had been open for %s, and fenced its producer.", facts.By, open)
		case facts.Trigger == transaction.Renewed:
			told.text = fmt.Sprintf("its producer asked for a new epoch, as one does after an error. That aborted a transaction which had been open for %s.", open)
		case facts.Trigger == transaction.Requested:
			told.text = fmt.Sprintf("its producer aborted a transaction after %s. The protocol lets it give no reason.", open)
		}
		episodes = append(episodes, told)
	}
	return episodes
}
