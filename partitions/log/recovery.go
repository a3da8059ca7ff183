package log

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk"
)

// Recovery reports what Open had to do.
type Recovery struct {
	// BytesScanned counts the bytes of batches that were read and verified.
	BytesScanned int64
	// BytesDropped counts the bytes cut off, as a torn tail or from damage on.
	BytesDropped int64
	// Damage says why the log was marked suspect, or is "" if it was not.
	Damage string
	// Reached is set with Damage: an end offset that the log is known to have had.
	Reached batch.Offset
}

// recoverer rebuilds a Log from its folder, in one pass over the segments. It
// resumes each from its summary if it can, and scans whatever follows.
type recoverer struct {
	*Log
	now      batch.Timestamp
	sameBoot bool
	lastCopy bool
	// salvaged has the bases of the segments that this Open has tried to rewrite.
	salvaged map[batch.Offset]bool

	// trusted is the offset up to which summaries and snapshots are believed:
	// any while the page cache is whole, and otherwise the recovery point.
	trusted batch.Offset
	// reached is an end offset that the log is known to have had.
	reached      batch.Offset
	storedEpochs epochs
	nextEpoch    batch.LeaderEpoch
	// vouched is the offset below which a summary confirms storedEpochs, for the
	// segment that is being scanned.
	vouched   batch.Offset
	leftovers []string // Files that describe nothing, or may describe it wrongly.

	boundsLost, stateUnread, intact bool
	// written means that there are files which come after the state. One that is
	// empty counts, since it may have been cut to nothing.
	written bool
	// unreplayed are the segments that were scanned without the producers as of
	// then, which it takes to index their aborts.
	unreplayed []*segment

	end batch.Offset // Of the sound batches so far.
	// The first byte that is not part of the log; no segment if there is none.
	stopSegment  *segment
	stopPosition int64
}

func (l *Log) recover(o Options, salvaged map[batch.Offset]bool, now time.Time) error {
	current := bootOf(o.BootID)
	if err := l.state.load(l.folder); err != nil {
		return err
	}
	if err := l.resumeReset(); err != nil {
		return err
	}
	r := &recoverer{
		Log: l, now: timestampOf(now), sameBoot: current.sharesPageCacheWith(l.state.Boot),
		trusted: l.state.RecoveryPoint, reached: l.state.RecoveryPoint, nextEpoch: o.NextEpoch, lastCopy: o.LastCopy, salvaged: salvaged,
	}
	if r.sameBoot {
		r.trusted, r.reached = math.MaxInt64, max(r.reached, l.state.Reached)
	}
	r.stateUnread, r.intact = l.state.file == nil, o.Intact
	l.folder.namesSynced, l.folder.ownNameSynced, l.epochsUnsynced = l.state.Clean, l.state.Clean, !l.state.Clean
	for _, step := range []func() error{r.list, r.loadProducers, r.scan, r.repair, r.restoreAborts, r.restoreEpochs, r.restoreBounds, r.dropHolesPastEnd} {
		if err := step(); err != nil {
			return err
		}
	}
	if l.blank {
		// A file written now would hide an emptied folder, were we killed before it is marked.
		l.state.startFresh(current)
		return nil
	}
	// Only a folder that has been put right may claim this boot's page cache.
	l.state.Boot, l.state.ActiveBase = current, batch.NoOffset
	if len(l.segments) > 0 {
		l.state.ActiveBase = l.active().base
	}
	if l.state.Clean && l.folder.namesSynced && l.recovery == (Recovery{}) {
		return nil
	}
	return r.save()
}

// list sorts the folder's files into segments, snapshots and leftovers.
func (r *recoverer) list() error {
	names, err := r.folder.files.ReadDir(r.folder.path)
	if err != nil {
		return err
	}
	r.blank = len(names) == 0
	text, err := r.folder.read(epochsName)
	if err != nil {
		return err
	}
	r.storedEpochs = decodeEpochs(text)
	if err := r.loadBounds(names); err != nil {
		return err
	}
	for _, name := range names {
		hole, open := parseHole(name)
		offset, suffix := parseFileName(name)
		r.written = r.written || suffix != "" || name == epochsName || name == boundsName
		switch {
		case name == suspectName:
			r.suspect = true
		case suffix != "" && offset < r.bounds.Base, suffix == snapshotSuffix && offset == r.bounds.Base:
			r.leftovers = append(r.leftovers, name)
		case open:
			r.holes = append(r.holes, hole)
		case suffix == logSuffix:
			r.segments = append(r.segments, newSegment(r.folder, offset))
		case suffix == snapshotSuffix && offset <= r.trusted:
			r.snapshots = append(r.snapshots, offset)
		case suffix == snapshotSuffix, strings.HasSuffix(name, disk.TemporarySuffix):
			r.leftovers = append(r.leftovers, name)
		case suffix == indexSuffix, suffix == timeIndexSuffix, suffix == abortsSuffix, suffix == summarySuffix:
			if _, found := slices.BinarySearch(names, fileName(offset, logSuffix)); !found {
				r.leftovers = append(r.leftovers, name)
			}
		}
	}
	return nil
}

// loadBounds finds where the log begins. If the file is lost, the log is taken
// to begin with its first segment, which at worst brings deleted records back,
// and to have gaps anywhere.
func (r *recoverer) loadBounds(names []string) error {
	data, err := r.folder.read(boundsName)
	if err != nil {
		return err
	}
	loaded, ok := decodeBounds(data)
	switch {
	case ok:
		r.bounds, r.state.Bounded = loaded, true
		// A killed run may not have synced the names on which our repairs will rest.
		err = r.synced(r.folder.sync())
	case r.state.Bounded || slices.Contains(names, boundsName):
		r.boundsLost, r.recovery.Damage = true, boundsName+" is damaged or missing"
		if at := slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, logSuffix) }); at >= 0 {
			base, _ := parseFileName(names[at])
			r.bounds.Origin = originAt(base, r.storedEpochs)
			r.bounds.Start, r.bounds.Gaps.Below = r.bounds.Base, math.MaxInt64
			if r.settings.Compact {
				r.bounds.Gaps.Purged = math.MaxInt64
			}
		}
	}
	r.end, r.epochs = r.bounds.Base, r.bounds.epochs()
	return err
}

func (r *recoverer) restoreBounds() error {
	r.state.RecoveryPoint, r.state.CleanPoint = max(r.state.RecoveryPoint, r.bounds.Base), min(r.state.CleanPoint, r.end)
	if err := r.ClampBounds(); err != nil || !r.boundsLost {
		return err
	}
	return r.writeBounds(r.bounds)
}

func (r *recoverer) loadProducers() (err error) {
	r.producers, _, err = r.loadSnapshot(math.MaxInt64)
	return err
}

// scan goes through the segments as far as they are sound, and judges the stop.
func (r *recoverer) scan() error {
	r.reached = max(r.reached, r.latestSnapshot())
	for i := 0; i < len(r.segments); i++ {
		s := r.segments[i]
		if s.base < r.end && r.end <= r.bounds.Gaps.Below {
			// It was merged into the one before, by a swap that did not finish.
			r.leftovers = append(r.leftovers, s.names()...)
			r.segments = slices.Delete(r.segments, i, i+1)
			i--
			continue
		}
		if s.base != r.end {
			r.stopSegment = s
			r.recovery.Damage = fmt.Sprintf("segment %s follows end offset %d", fileName(s.base, logSuffix), r.end)
			return r.salvageBefore(i)
		}
		err := r.scanSegment(s)
		r.end = s.End
		if damage, ok := errors.AsType[*damageError](err); ok {
			r.stopSegment, r.stopPosition = s, damage.position
			tornTail := damage.incomplete() && i == len(r.segments)-1 && (!r.state.Clean || !r.sameBoot)
			if !tornTail {
				r.recovery.Damage = damage.Error()
				return r.salvage(s, r.baseAfter(i))
			}
		} else if err != nil {
			return err
		}
	}
	switch active := r.state.ActiveBase; {
	case r.end < r.reached:
		r.recovery.Damage = fmt.Sprintf("the log ends at offset %d, but had reached %d", r.end, r.reached)
	case r.sameBoot && active >= r.bounds.Base && (len(r.segments) == 0 || r.active().base < active):
		r.recovery.Damage = fmt.Sprintf("segment %s is missing", fileName(active, logSuffix))
	case r.stateUnread && r.intact && r.written:
		r.recovery.Damage = stateName + " is damaged or missing, so nothing says where the log should end"
	}
	return nil
}

func (r *recoverer) baseAfter(i int) batch.Offset {
	if i+1 < len(r.segments) {
		return r.segments[i+1].base
	}
	return batch.NoOffset
}

// salvageBefore makes a segment for the offsets that are missing before another.
func (r *recoverer) salvageBefore(i int) error {
	missing := newSegment(r.folder, r.end)
	defer missing.release()
	return r.salvage(missing, r.segments[i].base)
}

func (r *recoverer) scanSegment(s *segment) error {
	r.vouched = batch.NoOffset
	size, err := s.file.Size()
	if err != nil {
		return err
	}
	resumed, err := r.resume(s, size)
	if err == nil && !resumed {
		err = errors.Join(s.forget(), s.aborts.reset())
	}
	if err != nil {
		return err
	}
	if s.End < r.latestSnapshot() && s.Size < size {
		r.unreplayed = append(r.unreplayed, s)
	}
	c := s.cursor(s.Size, size, scanWindow)
	for c.next() {
		h := &c.header
		b, ok := c.batch()
		if !ok {
			break
		}
		if err := r.checkPlace(h, s.End, r.epochs.latest()); err != nil {
			c.reject(err)
			break
		}
		r.recovery.BytesScanned += int64(h.Size)
		s.lastAppend = r.now
		if h.LeaderEpoch > r.epochs.latest() {
			// Compaction may take an epoch's first batches, but never its last.
			r.epochs = append(r.epochs, epochStart{epoch: h.LeaderEpoch, start: s.End})
		}
		s.note(h, r.settings.IndexIntervalBytes)
		if h.BaseOffset >= r.latestSnapshot() {
			if entry, aborts := r.producers.apply(h, b, r.now, r.settings.ProducerIDExpiration); aborts {
				s.aborts.add(entry)
			}
			s.aborts.OpenSince = r.producers.oldest()
		}
		if err := s.flushFullIndexes(); err != nil {
			return err
		}
	}
	if damage, ok := errors.AsType[*damageError](c.err); ok && damage.incomplete() && c.header.Size > 0 {
		r.doubtTear(c)
	}
	if r.suspect && !r.lastCopy && errors.Is(c.err, syscall.EIO) {
		c.reject(c.err) // A sector that cannot be read is left behind, as damage is.
	}
	return c.err
}

// checkPlace checks the fields that a batch's checksum does not cover. An epoch is
// stored before its first batch is, and synced with it, so there is a second copy of it.
// That has no checksum either, and so only counts where nothing older is at stake, or
// where a summary vouches for it. An epoch that was believed wrongly would win elections.
func (r *recoverer) checkPlace(h *batch.Header, end batch.Offset, epoch batch.LeaderEpoch) error {
	if len(r.storedEpochs) > 0 && (end < r.vouched || h.BaseOffset >= r.latestSnapshot()) {
		if stored := r.storedEpochs.below(end + 1).latest(); h.LeaderEpoch != stored {
			return fmt.Errorf("a batch has leader epoch %d, where %s has epoch %d", h.LeaderEpoch, epochsName, stored)
		}
	}
	if r.nextEpoch > 0 && h.LeaderEpoch >= r.nextEpoch {
		return fmt.Errorf("a batch has leader epoch %d, which the partition has not reached", h.LeaderEpoch)
	}
	return checkContinues(h, end, epoch, r.bounds.Gaps)
}

// doubtTear takes a cursor whose batch reaches past the end of the file. It gives
// it another error if no write that was cut short could have left those bytes.
func (r *recoverer) doubtTear(c *cursor) {
	if err := r.checkPlace(&c.header, c.segment.End, r.epochs.latest()); err != nil {
		c.reject(err)
		return
	}
	// The window grows, since a true tear is short and the end of a whole batch near.
	for left, size := int(c.limit-c.position), 0; size < left; {
		size = min(max(2*size, scanWindow), left)
		if start, ok := c.peek(size); !ok {
			return
		} else if batch.EndsWithin(start) {
			c.reject(fmt.Errorf("a batch declares %d bytes, but ends sooner", c.header.Size))
			return
		}
	}
}

// resume takes a segment's summary for its first batches, if all that would be
// learnt from scanning them is at hand: indexes, epochs and producers.
func (r *recoverer) resume(s *segment, size int64) (bool, error) {
	s.firstAppend = r.now
	name := fileName(s.base, summarySuffix)
	data, err := r.folder.read(name)
	stored, ok := unseal[summary](data)
	if err != nil || !ok || !stored.possible(s.base) {
		return false, err
	}
	s.firstAppend, s.lastAppend = stored.FirstAppend, stored.LastAppend
	end := stored.Extent.End
	if end > r.trusted {
		r.leftovers = append(r.leftovers, name)
		return false, nil
	}
	r.reached = max(r.reached, end)
	epochs := r.storedEpochs.between(s.base, end)
	if stored.Epochs == epochs.checksum() && r.storedEpochs.below(s.base).latest() == r.epochs.latest() {
		r.vouched = end
	}
	if stored.Extent.Size > size || end > r.latestSnapshot() || stored.Epochs != epochs.checksum() {
		return false, nil
	}
	if len(r.storedEpochs) > 0 && r.storedEpochs.below(s.base).latest() != r.epochs.latest() {
		return false, nil // A batch that was scanned may have a damaged epoch, which only its successors show.
	}
	offsetsWhole, offsetsErr := s.offsets.resume(stored.Offsets)
	timesWhole, timesErr := s.times.resume(stored.Times)
	abortsWhole, abortsErr := s.aborts.resume(stored.Aborts)
	if err := errors.Join(offsetsErr, timesErr, abortsErr); err != nil || !offsetsWhole || !timesWhole || !abortsWhole {
		return false, err
	}
	s.extent, s.aborts.reach, r.epochs, s.summarized = stored.Extent, stored.Reach, append(r.epochs, epochs...), true
	s.settled = r.state.Clean || s != r.active() && end <= r.state.SettledPoint
	return true, nil
}

// repair removes what is not part of the log. The mark comes first, since the
// repair destroys the evidence for it.
func (r *recoverer) repair() error {
	if r.recovery.Damage != "" {
		r.recovery.Reached = r.reached
		if err := r.MarkSuspect(r.recovery.Damage); err != nil {
			return err
		}
	}
	if len(r.leftovers) > 0 {
		// Synced, or they could come back once the log has grown to match them.
		if err := r.folder.remove(r.leftovers...); err != nil {
			return err
		}
		if err := r.synced(r.folder.sync()); err != nil {
			return err
		}
	}
	if r.stopSegment == nil && r.recovery.Damage == "" {
		return r.finishCut()
	}
	if r.stopSegment != nil {
		r.recovery.BytesDropped = -r.stopPosition
		for _, s := range r.segments[slices.Index(r.segments, r.stopSegment):] {
			size, err := s.file.Size()
			if err != nil {
				return err
			}
			r.recovery.BytesDropped += size
		}
	}
	snapshotOutranLog := r.latestSnapshot() > r.end
	if err := r.cut(r.end, r.stopSegment, r.stopPosition); err != nil || !snapshotOutranLog {
		return err
	}
	return r.noticeDamage(r.rebuildProducers(r.now))
}

func (r *recoverer) restoreAborts() error {
	kept := slices.DeleteFunc(r.unreplayed, func(s *segment) bool { return s.base >= r.end })
	return r.noticeDamage(r.rebuildAborts(kept...))
}

// restoreEpochs adds to the epochs of the batches the one thing that they cannot show:
// an epoch that starts at the log's end. The state has a checksum, and so goes first.
func (r *recoverer) restoreEpochs() error {
	last := epochStart{epoch: r.state.Epoch, start: r.state.Reached}
	if reached := r.storedEpochs.below(r.end + 1); r.stateUnread && r.recovery.Damage == "" && len(reached) > 0 {
		last = reached[len(reached)-1]
	}
	if last.start == r.end && last.epoch > r.epochs.latest() && (r.nextEpoch == 0 || last.epoch < r.nextEpoch) {
		r.epochs = r.epochs.with(last.epoch, last.start)
	}
	r.state.Reached, r.state.Epoch = r.end, r.epochs.latest()
	if slices.Equal(r.epochs, r.storedEpochs) {
		return nil
	}
	return r.saveEpochs(r.epochs)
}

// save writes down what recovery learnt, so that it need not be learnt again.
func (r *recoverer) save() error {
	if err := ifRoom(r.checkpoint()); err != nil {
		return err
	}
	for _, s := range r.segments {
		if err := ifRoom(r.summarize(s)); err != nil {
			return err
		}
	}
	return r.beginChange()
}
