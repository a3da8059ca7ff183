package log

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"
	"sort"
	"strings"

	"github.com/troupe/troupe/partitions/batch"
)

type epochStart struct {
	epoch batch.LeaderEpoch
	start batch.Offset
}

// epochs says where each leader epoch starts. Epochs and starts both rise
// strictly, so only the last epoch can be without a record. Such an epoch says that the
// log is the very one with which that epoch began, which elections go by.
// Of those that start below the log's base, only the last is kept.
type epochs []epochStart

// below returns the epochs that start below offset.
func (es epochs) below(offset batch.Offset) epochs {
	return es[:sort.Search(len(es), func(i int) bool { return es[i].start >= offset })]
}

// between returns the epochs that start in [from, to).
func (es epochs) between(from, to batch.Offset) epochs { return es.below(to)[len(es.below(from)):] }

func (es epochs) latest() batch.LeaderEpoch {
	if len(es) == 0 {
		return batch.NoLeaderEpoch
	}
	return es[len(es)-1].epoch
}

// with returns a copy that ends in a new epoch, which replaces an empty one.
func (es epochs) with(epoch batch.LeaderEpoch, start batch.Offset) epochs {
	return append(slices.Clip(es.below(start)), epochStart{epoch: epoch, start: start})
}

// encode returns Kafka's checkpoint text: a version, a count, a line an epoch.
func (es epochs) encode() []byte {
	text := fmt.Appendf(nil, "0\n%d\n", len(es))
	for _, e := range es {
		text = fmt.Appendf(text, "%d %d\n", e.epoch, e.start)
	}
	return text
}

func (es epochs) checksum() uint32 { return crc32.Checksum(es.encode(), castagnoli) }

// decodeEpochs returns no epochs for text that encode could not have written.
func decodeEpochs(text []byte) (es epochs) {
	lines := strings.Split(string(text), "\n")
	for i := 2; i < len(lines)-1; i++ {
		var e epochStart
		_, err := fmt.Sscanf(lines[i], "%d %d", &e.epoch, &e.start)
		if err != nil || e.epoch <= es.latest() || e.start < 0 || len(es.below(e.start)) < len(es) {
			return nil
		}
		es = append(es, e)
	}
	if !bytes.Equal(es.encode(), text) {
		return nil
	}
	return es
}

// LatestEpoch returns the latest leader epoch, even if it holds no record, or
// NoLeaderEpoch if there is none.
func (l *Log) LatestEpoch() batch.LeaderEpoch { return l.epochs.latest() }

// RecordEpoch notes that an epoch starts at EndOffset, unless it is already the
// latest. It must not be an earlier one. The next Sync makes it durable, and for a
// topic that flushes that is at once.
func (l *Log) RecordEpoch(epoch batch.LeaderEpoch) error {
	switch latest := l.LatestEpoch(); {
	case epoch < max(latest, 0):
		panic(fmt.Sprintf("log %s: leader epoch %d recorded after epoch %d", l.folder.path, epoch, latest))
	case epoch == latest:
		return nil
	}
	if err := l.beginChange(); err != nil {
		return err
	}
	if err := l.saveEpochs(l.epochs.with(epoch, l.EndOffset())); err != nil {
		return err
	}
	if err := l.Vouch(); err != nil || !l.settings.Flushes() {
		return err
	}
	return l.Sync()
}

// lastRecordsEpoch is LatestEpoch, but for one that holds no record.
func (l *Log) lastRecordsEpoch() batch.LeaderEpoch { return l.epochs.below(l.EndOffset()).latest() }

// enterEpoch precedes a batch. One of an earlier epoch than the latest, which then holds
// no record, comes from a leader that has shown the latest never to have committed.
func (l *Log) enterEpoch(epoch batch.LeaderEpoch) error {
	switch end := l.EndOffset(); epoch {
	case l.LatestEpoch():
		return nil
	case l.lastRecordsEpoch():
		return l.saveEpochs(l.epochs.below(end))
	default:
		return l.saveEpochs(l.epochs.with(epoch, end))
	}
}

// saveEpochs syncs for a topic that asks for syncs at all. The batches would not bring
// back an epoch that holds none of them, and an unsynced rewrite may lose the whole file.
func (l *Log) saveEpochs(next epochs) error {
	if err := l.folder.replace(epochsName, next.encode(), l.settings.Flushes()); err != nil {
		return err
	}
	l.epochs, l.epochsUnsynced = next, true
	return nil
}

// EndOfEpoch answers OffsetForLeaderEpoch as Kafka does: with the greatest
// epoch not above the one asked for, and the offset at which it ends. An epoch
// before all that are known ends where the first starts. An epoch after them
// all, or NoLeaderEpoch, gets NoLeaderEpoch and NoOffset.
func (l *Log) EndOfEpoch(epoch batch.LeaderEpoch) (batch.LeaderEpoch, batch.Offset) {
	later := sort.Search(len(l.epochs), func(i int) bool { return l.epochs[i].epoch > epoch })
	switch {
	case epoch == batch.NoLeaderEpoch:
		return batch.NoLeaderEpoch, batch.NoOffset
	case epoch == l.LatestEpoch():
		return epoch, l.EndOffset()
	case later == len(l.epochs):
		return batch.NoLeaderEpoch, batch.NoOffset
	case later == 0:
		return epoch, l.epochs[0].start
	default:
		return l.epochs[later-1].epoch, l.epochs[later].start
	}
}

// EpochAt returns the latest epoch that starts at or before an offset, or
// NoLeaderEpoch if there is none.
func (l *Log) EpochAt(offset batch.Offset) batch.LeaderEpoch {
	return l.epochs.below(min(offset, l.EndOffset()) + 1).latest()
}
