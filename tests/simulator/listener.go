package simulator

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/troupe/troupe/tests/checker"
)

// listener is a broker's log. It counts the decisions, and fails the run for what no
// fault explains.
type listener struct{ *run }

// counted names the kinds of decision that a run counts.
var counted = map[string]string{
	"election": "elections", "truncation": "truncations", "isr": "ISR changes", "duplicate": "dropped duplicates",
	"controller": "controllers elected", "commit-rule": "commit rules adopted", "offline": "partitions offline",
	"reassignment": "moves begun or ended", "removal": "brokers removed", "quorum": "changes to the metadata quorum",
	"compaction": "compactions", "deletion": "deletions", "reset": "replicas reset", "damage": "damaged logs found",
	"data-loss": "damaged records given up", "repair": "files rebuilt", "disk-failure": "replicas stopped by their disks", "disk-full": "disks found full", "rebalance": "rebalances", "restart": "actors restarted", "transaction-aborted": "transactions aborted by their coordinator",
}

func (l *listener) Enabled(context.Context, slog.Level) bool { return true }

// WithAttrs is called only for raft's chatter.
func (*listener) WithAttrs([]slog.Attr) slog.Handler { return slog.DiscardHandler }

func (l *listener) WithGroup(string) slog.Handler { return l }

func (l *listener) Handle(_ context.Context, record slog.Record) error {
	if l.process.Dead() {
		return nil
	}
	labels := map[string]string{}
	record.Attrs(func(attr slog.Attr) bool {
		labels[attr.Key] = attr.Value.String()
		return true
	})
	kind, _, _ := strings.Cut(record.Message, ":")
	cause := labels["cause"]
	l.sign(record.Message, int(l.id))
	l.tell(aboutOf(labels), kind == "retry" || kind == "duplicate", "%v: %s (%s)", l.id, record.Message, cause)
	if name := counted[kind]; name != "" {
		l.count(name)
	}
	switch asked := strings.Contains(cause, "crash requested"); {
	case strings.HasSuffix(kind, "panicked") && !asked:
		l.fail("%v: %s panicked: %s\n%s", l.id, labels["actor"], cause, labels["stack"])
	case (kind == "restart" || kind == "stop") && !asked && !l.troubled:
		l.fail("%v: %s: %s", l.id, record.Message, cause)
	case kind == "data-loss":
		var from, to checker.Offset
		index, _ := strconv.Atoi(labels["partition"])
		if _, err := fmt.Sscanf(record.Message, "data-loss: the records at offsets [%d,%d) are lost", &from, &to); err == nil {
			l.history.GiveUp(checker.Partition{Topic: labels["topic"], Index: int32(index)}, from, to)
		}
	case kind == "election" || kind == "isr" || kind == "truncation" || kind == "commit-rule" || kind == "reassignment" || kind == "reset":
		topic := l.newest.TopicNamed(labels["topic"])
		if index, err := strconv.Atoi(labels["partition"]); err == nil && topic != nil && !l.calm {
			if kind == "election" {
				l.rush(checker.Partition{Topic: labels["topic"], Index: int32(index)})
			}
			l.considerAmbush(topic.Partitions[index].ID)
		}
	}
	return nil
}
