package replica

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk"
)

const (
	partitionsFolder = "partitions"
	checkpointFile   = "high-watermarks"
)

// folderOf names a partition's folder. Its topic id keeps it apart from that of
// a deleted topic of the same name, and from one that differs only in case. The
// name is for people, and is cut to keep the whole within 255 bytes.
func (s *Service) folderOf(topic *catalog.Topic, index int32) string {
	return filepath.Join(s.DataDir, partitionsFolder, fmt.Sprintf("%.200s-%d.%x", topic.Name, index, topic.ID[:]))
}

func topicOfFolder(name string) (id catalog.TopicID, ok bool) {
	decoded, err := hex.DecodeString(name[strings.LastIndexByte(name, '.')+1:])
	if err != nil || len(decoded) != len(id) {
		return id, false
	}
	return catalog.TopicID(decoded), true
}

type (
	removeFolder  string
	checkpointDue struct{}
)

// housekeeper does the file work that belongs to no one replica: it removes the
// folders of deleted topics, and saves the high watermarks.
type housekeeper struct {
	*Service
	ctx     *actors.Context
	saved   checkpoint
	failing bool
}

// Start removes the topics that were deleted while this broker was away. The
// catalog includes the broker's own registration, and so every topic for which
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
	for _, name := range names {
		if id, ok := topicOfFolder(name); ok && current.Topic(id) == nil {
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
		c[id] = slot.watermark()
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
