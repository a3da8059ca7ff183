package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/log"
)

const (
	partitionsFolder = "partitions"
	checkpointFile   = "high-watermarks"
)

// FolderName is that of a broker's replica, and is never used again. Its topic id keeps it apart
// from that of a deleted topic of the same name, and from one that differs only in case. The version
// of a move keeps it apart from a replica that was moved away, whose folder may be half removed. The
// topic's name is for people, and is cut to keep the whole within 255 bytes.
func FolderName(topic *catalog.Topic, partition *catalog.Partition, broker catalog.BrokerID) string {
	if version, moved := partition.Assigned[broker]; moved {
		return fmt.Sprintf("%.190s-%d.%d.%x", topic.Name, partition.ID.Index, version, topic.ID[:])
	}
	return fmt.Sprintf("%.200s-%d.%x", topic.Name, partition.ID.Index, topic.ID[:])
}

// Intact reports whether a stopped broker has a replica's folder, with no mark of possible loss.
func Intact(files disk.FS, dataDir string, topic *catalog.Topic, partition *catalog.Partition, broker catalog.BrokerID) bool {
	return log.Unmarked(files, filepath.Join(dataDir, partitionsFolder, FolderName(topic, partition, broker)))
}

var folderPattern = regexp.MustCompile(`\.[0-9a-f]{32}$`)

type (
	removeFolder  string
	checkpointDue struct{}
)

// housekeeper does the file work that belongs to no one replica: it removes the
// folders of those that are gone, and saves the high watermarks.
type housekeeper struct {
	*Service
	ctx     *actors.Context
	saved   checkpoint
	failing bool
}

// Start removes the replicas that were deleted or moved while this broker was away. The
// catalog includes the broker's own registration, and so every replica for which
// an earlier run can have made a folder.
func (h *housekeeper) Start(ctx *actors.Context) error {
	h.ctx, h.saved = ctx, h.restored
	ctx.After(h.Settings.HighWatermarkCheckpointInterval, checkpointDue{})

	parent := filepath.Join(h.DataDir, partitionsFolder)
	names, err := h.Files.FS().ReadDir(parent)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	current := h.Controller.Applied().Current() // Read second, so it is no older than any folder listed.
	wanted := map[string]bool{}
	for topic := range current.UnorderedTopics() {
		for _, partition := range topic.Partitions {
			if slices.Contains(partition.Replicas, h.self.ID) {
				wanted[FolderName(topic, partition, h.self.ID)] = true
			}
		}
	}
	for _, name := range names {
		if folderPattern.MatchString(name) && !wanted[name] {
			ctx.Self().Send(removeFolder(filepath.Join(parent, name)))
		}
	}
	return nil
}

func (h *housekeeper) Receive(message any) error {
	switch message := message.(type) {
	case removeFolder:
		return h.Files.FS().RemoveAll(string(message))
	case checkpointDue:
		h.ctx.After(h.Settings.HighWatermarkCheckpointInterval, checkpointDue{})
		if latest := h.checkpoint(); !maps.Equal(latest, h.saved) {
			err := h.writeCheckpoint(latest)
			if err == nil {
				h.saved = latest
			} else if !h.failing {
				h.Logger.Warn("cannot save the high watermarks", "cause", err)
			}
			h.failing = err != nil
		}
	}
	return nil
}

func (*housekeeper) Stop(error) {}

func (s *Service) checkpoint() checkpoint {
	s.mu.RLock()
	defer s.mu.RUnlock()
	c := make(checkpoint, len(s.slots))
	for id, slot := range s.slots {
		watermark := slot.watermark()
		watermark.Assigned = slot.assigned
		c[id] = watermark
	}
	return c
}

func (s *Service) writeCheckpoint(c checkpoint) error {
	encoded, err := c.encode()
	if err != nil {
		return err
	}
	return disk.WriteAtomic(s.Files.FS(), filepath.Join(s.DataDir, checkpointFile), encoded, false)
}

func (s *Service) readCheckpoint() (c checkpoint) {
	path := filepath.Join(s.DataDir, checkpointFile)
	data, err := disk.ReadFile(s.Files.FS(), path)
	if err == nil {
		c, err = decodeCheckpoint(data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.Logger.Warn("high watermarks will be learned again from the other replicas", "file", path, "cause", err)
	}
	return c
}
