package log

import (
	"bufio"
	"errors"
	"io"
	"math"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk"
)

// errSalvaged ends a recovery that has rewritten a segment, and must begin again.
var errSalvaged = errors.New("a damaged segment was rewritten")

// salvager writes a segment again, with a Hole wherever sound batches follow damage.
type salvager struct {
	*recoverer
	source *segment
	size   int64
	// nextBase is that of the following segment, or NoOffset.
	nextBase batch.Offset

	draft *bufio.Writer
	// at ends what has been dealt with, and epoch is that of the last batch written.
	at    boundary
	epoch batch.LeaderEpoch
	found int
}

// salvage spares a last copy the cut at the damage in one of its segments. It returns
// errSalvaged if it has, and nil if the log is to be cut after all.
func (r *recoverer) salvage(s *segment, nextBase batch.Offset) error {
	// What a loss of power has left of unsynced bytes is no history to keep.
	if !r.lastCopy || r.end >= r.trusted || r.salvaged[s.base] {
		return nil
	}
	r.salvaged[s.base] = true
	if err := r.MarkSuspect(r.recovery.Damage); err != nil {
		return err
	}
	name, drafts := fileName(s.base, logSuffix), r.folder.drafts()
	size, err := s.file.Size()
	if err := ignoreMissing(err); err != nil {
		return err
	}
	file, err := drafts.files.Create(drafts.pathOf(name))
	if err != nil {
		return err
	}
	v := &salvager{
		recoverer: r, source: s, size: size, nextBase: nextBase, draft: bufio.NewWriterSize(io.NewOffsetWriter(file, 0), scanWindow),
		at: boundary{offset: s.base}, epoch: r.epochs.below(s.base).latest(),
	}
	if err := errors.Join(v.copy(), v.draft.Flush(), file.Sync(), file.Close()); err != nil || v.found == 0 {
		return errors.Join(err, drafts.remove(name))
	}
	// The holes must be on record, and nothing describe the old bytes, before the new appear.
	if err := errors.Join(r.folder.remove(fileName(s.base, summarySuffix)), r.folder.sync()); err != nil {
		return err
	}
	if err := errors.Join(r.folder.adopt(name), r.folder.sync()); err != nil {
		return err
	}
	return errSalvaged
}

// copy leaves the draft's write errors to its Flush.
func (v *salvager) copy() error {
	for {
		c := v.source.cursor(v.at.position, v.size, scanWindow)
		for c.next() {
			b, ok := c.batch()
			if !ok || v.checkPlace(&c.header, v.at.offset, v.epoch) != nil {
				break
			}
			_, _ = v.draft.Write(b)
			v.at, v.epoch = boundary{offset: c.header.EndOffset(), position: c.end()}, c.header.LeaderEpoch
		}
		if c.err != nil && !IsDamage(c.err) {
			return c.err
		}
		resume, err := v.findSound(c.end())
		if err != nil {
			return err
		}
		if resume.offset <= v.at.offset || resume.offset-1-v.source.base > math.MaxInt32 {
			// Nothing sound follows, so the rest is for the next scan to cut.
			_, err := io.Copy(v.draft, io.NewSectionReader(v.source.file, v.at.position, v.size-v.at.position))
			return err
		}
		if err := v.bridge(resume); err != nil {
			return err
		}
	}
}

// findSound returns where the next sound batch begins, in this segment or the next. It
// tries first where the damaged one says that it ends, since a record's value may look
// like a batch.
func (v *salvager) findSound(declared int64) (boundary, error) {
	if declared > v.at.position && declared < v.size {
		if found, ok, err := v.soundAt(declared); ok || err != nil {
			return found, err
		}
	}
	c := v.source.cursor(0, v.size, scanWindow)
	for c.position = v.at.position + 1; declared != v.size && c.position+batch.HeaderSize <= v.size; c.position++ {
		raw, ok := c.peek(batch.HeaderSize)
		if !ok {
			return boundary{}, c.err
		}
		if h := batch.Batch(raw).Header(); v.mayResume(&h) {
			if found, ok, err := v.soundAt(c.position); ok || err != nil {
				return found, err
			}
		}
	}
	return boundary{offset: v.nextBase, position: v.size}, nil
}

func (v *salvager) mayResume(h *batch.Header) bool {
	return h.BaseOffset > v.at.offset && h.BaseOffset-v.source.base <= math.MaxInt32 && (v.nextBase == batch.NoOffset || h.EndOffset() <= v.nextBase)
}

func (v *salvager) soundAt(position int64) (found boundary, ok bool, err error) {
	c := v.source.cursor(position, v.size, lookupWindow)
	if c.next() && v.mayResume(&c.header) && v.checkPlace(&c.header, c.header.BaseOffset, v.epoch) == nil {
		_, ok = c.batch()
	}
	if IsDamage(c.err) {
		c.err = nil
	}
	return boundary{offset: c.header.BaseOffset, position: position}, ok, c.err
}

// bridge sets the damaged bytes aside, and writes one stand-in for each epoch that they held.
func (v *salvager) bridge(resume boundary) error {
	hole := Hole{From: v.at.offset, To: resume.offset}
	file, err := v.folder.files.Create(v.folder.pathOf(hole.name(openHoleSuffix)))
	if err != nil {
		return err
	}
	if err := copyOut(file, v.source.file, v.at.position, resume.position); err != nil {
		return err
	}
	for from := hole.From; from < hole.To; {
		to := hole.To
		if later := v.storedEpochs.between(from+1, to); len(later) > 0 {
			to = later[0].start
		}
		v.epoch = max(v.epoch, v.storedEpochs.below(from+1).latest(), 0)
		_, _ = v.draft.Write(batch.StandIn(from, to, v.epoch))
		from = to
	}
	v.at = resume
	v.found++
	return nil
}

// copyOut fills a new file, syncs it and closes it.
func copyOut(file, source disk.File, from, to int64) error {
	_, err := io.Copy(io.NewOffsetWriter(file, 0), io.NewSectionReader(source, from, to-from))
	return errors.Join(err, file.Sync(), file.Close())
}
