package replica

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
)

// TestScenarios runs the stories in testdata against real replicas and logs. The
// script plays the controller and the network; testdata/README.md lists its words.
// After a deliberate change, rewrite the expected output with -rewrite, and read the diff.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		s := &script{stage: newStage(t)}
		datadriven.RunTest(t, path, func(t *testing.T, line *datadriven.TestData) string {
			s.t, s.line, s.said = t, line, nil
			s.run()
			if len(s.said) == 0 {
				return "ok"
			}
			return strings.Join(s.said, "\n")
		})
	})
}

type script struct {
	*stage
	line *datadriven.TestData
}

func (s *script) run() {
	switch s.line.Cmd {
	case "config":
		for _, arg := range s.line.CmdArgs {
			s.configs[arg.Key] = arg.Vals[0]
		}
	case "catalog":
		s.changeCatalog()
	case "learn":
		for _, id := range s.brokers("on", nil) {
			s.inform(id)
		}
	case "silence":
		player := s.player()
		player.silent, player.controllerSilent = s.brokers("of", nil), s.line.HasArg("controller")
		s.inform(player.id)
	case "produce":
		s.produce()
	case "commit", "abort":
		s.serve(&WriteMarker{
			LeaderEpoch: s.partition.LeaderEpoch,
			Marker:      batch.Marker{Producer: s.producer(), Commit: s.line.Cmd == "commit", CoordinatorEpoch: batch.LeaderEpoch(s.number("coordinator-epoch", 0))},
			Reply:       answer(s, s.line.Cmd, describeProduced),
		})
	case "fetch":
		s.fetch()
	case "list-offset":
		s.listOffset()
	case "end-of-epoch":
		s.serve(&EndOfEpoch{
			CurrentLeaderEpoch: batch.LeaderEpoch(s.number("current-epoch", -1)), Epoch: batch.LeaderEpoch(s.number("epoch", 0)),
			Reply: answer(s, "end-of-epoch", func(end EpochEnd) string { return fmt.Sprintf("epoch %d ends at %d", end.Epoch, end.End) }),
		})
	case "delete-records":
		s.serve(&DeleteRecords{
			Below: batch.Offset(s.number("below", -1)), Until: s.now.Add(time.Minute),
			Reply: answer(s, "delete-records", func(start batch.Offset) string { return fmt.Sprintf("starts at %d", start) }),
		})
	case "expire":
		player := s.player()
		s.step(player, player.replica.Expire(s.now))
	case "clean":
		s.clean(s.player())
	case "deliver":
		s.quietly(func() { s.deliver(s.matches) })
	case "drop":
		s.take(s.matches)
	case "hold":
		s.held = append(s.held, s.take(s.matches)...)
	case "release":
		s.wire, s.held = append(s.held, s.wire...), nil
	case "wait":
		duration, err := time.ParseDuration(s.line.CmdArgs[0].Key)
		require.NoError(s.t, err)
		s.wait(duration)
	case "restart":
		s.restart(s.player(), s.line.HasArg("wiped"), s.line.HasArg("damaged"), !s.line.HasArg("actor"))
	case "full":
		s.full = s.brokers("are", nil)
		for _, id := range s.partition.Replicas {
			s.inform(id)
		}
	case "flip":
		s.flip(s.player(), s.number("batch", 0), s.number("byte", batch.HeaderSize))
	case "grant":
		player := s.player()
		s.step(player, player.replica.Granted(player.petition, s.version+1, s.now))
	case "status":
		s.status()
	default:
		s.t.Fatalf("unknown command %q", s.line.Cmd)
	}
}

// quietly hides the messages of a step that only sets the scene.
func (s *script) quietly(step func()) {
	s.quiet = s.line.HasArg("quietly")
	step()
	s.quiet = false
}

func (s *script) changeCatalog() {
	next := *s.partition
	next.Replicas, next.ISR = s.brokers("replicas", next.Replicas), s.brokers("isr", next.ISR)
	next.Eligible = s.brokers("eligible", next.Eligible)
	if s.line.HasArg("leader") {
		next.Leader = catalog.BrokerID(s.number("leader", 0))
		next.LeaderEpoch++
	}
	next.Quorum = s.number("quorum", next.Quorum)
	next.WantedQuorum = s.number("wanted-quorum", next.Quorum)
	if next.Move != nil || s.line.HasArg("target") {
		was := cmp.Or(next.Move, &catalog.Move{Original: s.partition.Replicas})
		next.Move = &catalog.Move{
			Original: was.Original, Target: s.brokers("target", was.Target), Learners: s.brokers("learners", was.Learners), Parting: s.line.HasArg("parting"),
		}
	}
	next.Epoch++
	s.fenced = s.brokers("fenced", s.fenced)
	s.partition = &next
	s.version++
	for _, id := range s.brokers("on", next.Replicas) {
		s.inform(id)
	}
}

func (s *script) produce() {
	values, _ := s.line.Arg("values")
	spec := batchtest.Spec{Values: values.Vals}
	if s.settings().Compact {
		spec = batchtest.Keyed(values.Vals...)
	}
	if s.line.HasArg("producer") {
		spec.Producer = &batchtest.Producer{ID: s.producer().ID, Epoch: s.producer().Epoch, Sequence: batch.Sequence(s.number("sequence", 0))}
		spec.Transactional = s.line.HasArg("transactional")
	}
	if size := s.number("kib", 0); size > 0 {
		spec.Keys = []string{strings.Repeat("k", size<<10)}
	}
	s.serve(&Produce{
		Batch: batchtest.Build(spec), Acks: Acks(s.number("acks", -1)), Overtaking: s.line.HasArg("overtaking"),
		Reply: answer(s, strings.Join(values.Vals, ","), describeProduced),
	})
}

func describeProduced(p Produced) string { return fmt.Sprintf("stored at %d", p.BaseOffset) }

func (s *script) producer() batch.Producer {
	return batch.Producer{ID: batch.ProducerID(s.number("producer", 0)), Epoch: batch.ProducerEpoch(s.number("epoch", 0))}
}

func (s *script) isolation() Isolation {
	if s.line.HasArg("committed") {
		return ReadCommitted
	}
	return ReadUncommitted
}

func (s *script) fetch() {
	request := &Fetch{
		Offset: batch.Offset(s.number("offset", 0)), MaxBytes: 1 << 20, Isolation: s.isolation(), Verified: s.line.HasArg("verified"),
		CurrentLeaderEpoch: batch.LeaderEpoch(s.number("current-epoch", -1)), LastFetchedEpoch: batch.LeaderEpoch(s.number("last-epoch", -1)),
		AnyReplica: s.line.HasArg("any-replica"), Nearby: s.brokers("near", nil),
		Reply: answer(s, "fetch", func(f Fetched) string {
			if f.Preferred != nil {
				return fmt.Sprintf("prefer %d", *f.Preferred)
			}
			if f.Diverged != nil {
				return fmt.Sprintf("diverged: epoch %d ends at %d", f.Diverged.Epoch, f.Diverged.End)
			}
			text := fmt.Sprintf("%v high-watermark=%d", s.spell(f.Records), f.HighWatermark)
			if f.LastStableOffset != f.HighWatermark {
				text += fmt.Sprintf(" last-stable=%d", f.LastStableOffset)
			}
			for _, aborted := range f.Aborted {
				text += fmt.Sprintf(" aborted=%d@%d", aborted.Producer, aborted.First)
			}
			return text
		}),
	}
	if s.line.HasArg("watch") {
		request.Watch = Watch{Over: func() bool { return false }, Wake: func() { s.say("fetch: woken") }}
	}
	s.serve(request)
}

func (s *script) listOffset() {
	s.serve(&ListOffset{
		CurrentLeaderEpoch: batch.NoLeaderEpoch, Isolation: s.isolation(), Timestamp: batch.Timestamp(s.number("timestamp", int(Latest))),
		Reply: answer(s, "list-offset", func(found log.Found) string { return fmt.Sprintf("offset %d", found.Offset) }),
	})
}

func answer[T any](s *script, name string, describe func(T) string) Reply[T] {
	return func(result T, err error) {
		if code, _ := refusal.Of(err); err != nil {
			s.say("%s: %s", name, kerr.TypedErrorForCode(code).Message)
		} else {
			s.say("%s: %s", name, describe(result))
		}
	}
}

func (s *script) serve(request Request) {
	player := s.player()
	s.step(player, player.replica.Serve(request, s.now))
}

func (s *script) status() {
	for _, id := range slices.Sorted(maps.Keys(s.players)) {
		player := s.players[id]
		text := fmt.Sprintf("%d: %v high-watermark=%d", id, s.records(player), player.replica.highWatermark)
		text += mention("start", player.log.StartOffset())
		if s.line.HasArg("unsynced") {
			text += fmt.Sprintf(" unsynced=%d", player.log.Unsynced())
		}
		if s.line.HasArg("idle") {
			text += fmt.Sprintf(" idle=%t", player.replica.Idle())
		}
		s.say("%s", text)
	}
}

// matches selects messages by the line's from, to, between, kind and at.
func (s *script) matches(m inFlight) bool {
	everyone, kind := s.partition.Replicas, m.message.Kind()
	s.line.MaybeScanArgs(s.t, "kind", &kind)
	if push, ok := m.message.(*Push); s.line.HasArg("at") && (!ok || push.From != batch.Offset(s.number("at", 0))) {
		return false
	}
	between := s.brokers("between", everyone)
	return slices.Contains(s.brokers("from", between), m.from) && slices.Contains(s.brokers("to", between), m.to) && kind == m.message.Kind()
}

// player is the broker named by "on", or else the leader.
func (s *script) player() *player {
	return s.players[catalog.BrokerID(s.number("on", int(s.partition.Leader)))]
}

func (s *script) number(name string, otherwise int) int {
	s.line.MaybeScanArgs(s.t, name, &otherwise)
	return otherwise
}

func (s *script) brokers(name string, otherwise []catalog.BrokerID) (ids []catalog.BrokerID) {
	arg, given := s.line.Arg(name)
	if !given {
		return otherwise
	}
	for _, text := range slices.DeleteFunc(slices.Clone(arg.Vals), func(text string) bool { return text == "" }) {
		id, err := strconv.Atoi(text)
		require.NoError(s.t, err)
		ids = append(ids, catalog.BrokerID(id))
	}
	return ids
}
