package broker

import (
	"cmp"

	"github.com/troupe/troupe/partitions/disk"
)

// retire is for a process of several brokers, whose number is fixed. One that has been removed from
// the cluster is killed and loses its data directory, so that its next start adds it again.
func (p *Process) retire(s *seat) {
	p.retiring.Go(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		_ = s.stop(killed) // It has nothing left to store.
		if err := cmp.Or(s.options.Volume, disk.OS).RemoveAll(s.options.DataDir); err != nil {
			p.logger.Warn("cannot remove the data of a broker that has left the cluster", "cause", err)
		}
	})
}
