package simulator

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/actorstest"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

const dataDir = "/data"

// machine is a broker's computer, across the runs of its process.
type machine struct {
	*world
	id    catalog.BrokerID
	disk  *disktest.Memory
	boots int
	// run is nil while no process is running. Unless the machine is dark, its port then refuses.
	run  *run
	dark bool

	// loss is set while the machine lacks, or may lack, data that it has acknowledged.
	loss *loss
	// troubled means that its disk has been made to fail, so its actors have cause to.
	troubled bool
	// misleading means that a batch on its disk has been given another offset.
	misleading bool
	// failing, if set, is asked about each operation on the disk.
	failing func(disktest.Operation, string) error
}

// loss lasts until a later registration than epoch has come back into every ISR.
type loss struct {
	epoch catalog.BrokerEpoch
	// hidden damage is found only in its own time, and so counts until the end.
	hidden bool
}

// run is one process of a broker.
type run struct {
	*machine
	process *actorstest.Process
	logger  *slog.Logger
	node    *node
	core    *broker.Core
	// epoch is 0 until the broker serves.
	epoch   catalog.BrokerEpoch
	leaving bool
	// crashed means that an actor has been, and so may be away when the broker stops.
	crashed bool
	// stored is how much of each partition it has last acknowledged to a leader.
	stored map[catalog.PartitionID]batch.Offset
	// fuse, if set, ends the process in the middle of a step, after so many more changes to its disk.
	fuse *fuse
}

type fuse struct {
	changes int
	then    func()
}

func newMachine(w *world, id catalog.BrokerID) *machine {
	return &machine{world: w, id: id, disk: disktest.NewMemory()}
}

func (m *machine) awake() bool {
	return m.run != nil && !m.run.process.Paused() && !m.run.process.Dead()
}

func (m *machine) serving() bool { return m.awake() && m.run.epoch != 0 }

func (m *machine) refuses() bool { return m.run == nil && !m.dark }

func (m *machine) bootID() string { return fmt.Sprintf("boot %d", m.boots) }

func (m *machine) settings() *config.Broker {
	settings, _, err := config.NewBroker(m.plan.settings, m.plan.brokers)
	if err != nil {
		panic(err)
	}
	return settings
}

// start does nothing if a process is running.
func (m *machine) start() {
	if m.run != nil {
		return
	}
	m.note("%v starts", m.id)
	r := &run{machine: m, process: m.NewProcess(), stored: map[catalog.PartitionID]batch.Offset{}}
	r.logger = slog.New(&listener{r})
	r.node = newNode(r)
	if promptly := r.process.Lag; m.plan.sluggish > 0 {
		r.process.Lag = func() time.Duration {
			if !m.calm && m.Chance(m.plan.sluggish) {
				return m.Between(0, 30*time.Millisecond)
			}
			return promptly()
		}
	}
	m.disk.SetFault(r.onDisk)
	var peers []catalog.BrokerID
	for _, peer := range m.machines {
		peers = append(peers, peer.id)
	}
	var err error
	r.core, err = broker.OpenCore(broker.World{
		Host: r.process, Node: r.node, Volume: m.disk, DataDir: dataDir, BootID: m.bootID(),
		Settings: m.settings(), Logger: r.logger, Peers: peers, Removed: r.leave,
	})
	m.network.change(func() { m.run, m.dark = r, false })
	if err != nil {
		r.giveUp(err)
		return
	}
	r.core.Controller.Applied().Follow(func() {
		applied := r.core.Controller.Applied().Current()
		if applied.Version > m.newest.Version {
			m.newest = applied
		}
		if r.epoch != 0 && r.core.Controller.Replaced(applied, r.epoch) != nil {
			m.fail("%v was replaced by a run of its own that had ended", m.id)
		}
	})
	r.core.Controller.Join(func(epoch catalog.BrokerEpoch, err error) {
		switch {
		case errors.Is(err, controller.ErrRemoved):
			r.leave()
		case err != nil:
			r.giveUp(err)
		default:
			r.process.AfterFunc(0, func() {
				r.core.Serve(epoch)
				r.epoch = epoch
			})
		}
	})
}

// giveUp is a start that fails. A service manager would try again.
func (r *run) giveUp(cause error) {
	if r.process.Dead() {
		return
	}
	r.note("%v cannot start: %v", r.id, cause)
	if !r.troubled {
		r.fail("%v cannot start: %v", r.id, cause)
	}
	r.process.Kill()
	r.After(0, func() {
		if r.run == r {
			r.kill()
			r.After(200*time.Millisecond, r.start)
		}
	})
}

var errDead = errors.New("the process has ended")

func (r *run) onDisk(operation disktest.Operation, path string) error {
	changes := operation != disktest.Read && operation != disktest.Open && operation != disktest.Size && operation != disktest.ReadDir
	if r.fuse != nil && changes && !r.process.Dead() {
		if r.fuse.changes--; r.fuse.changes < 0 {
			r.note("%v is cut short as it comes to %s %s", r.id, operation, path)
			r.process.Kill()
			r.After(0, r.fuse.then)
			return errDead
		}
	}
	switch {
	case r.process.Dead():
		return disktest.ErrNoEffect
	case r.failing != nil:
		return r.failing(operation, path)
	}
	return nil
}

// kill ends the process, if there is one. Its peers soon find its port closed.
func (m *machine) kill() {
	if m.run == nil {
		return
	}
	m.run.process.Kill()
	m.disk.SetFault(nil)
	m.disk.EndProcess()
	m.network.change(func() { m.run = nil })
	for _, c := range m.clients {
		if c.connections[m.id] != nil {
			m.After(m.network.latency(), c.wake)
		}
	}
	for _, peer := range m.machines {
		if watcher := peer.run; watcher != nil && watcher.core != nil {
			watcher.process.AfterFunc(m.Between(time.Millisecond, 20*time.Millisecond), func() {
				if watcher.node.Contacts()[m.id].Refused {
					watcher.node.onRefused(m.id)
				}
			})
		}
	}
}

// stop hands the broker's work to others, and then ends it cleanly.
func (r *run) stop(then func()) {
	r.core.Controller.Leave(func() {
		r.process.AfterFunc(0, func() {
			r.network.change(func() { r.node.joined = false })
			if err := r.core.Close(); err != nil && !r.troubled && !r.crashed && !r.process.Dead() {
				r.fail("%v cannot stop cleanly: %v", r.id, err)
			}
			if !r.process.Dead() {
				r.kill()
				then()
			}
		})
	})
}

func (m *machine) losePower() {
	m.kill()
	m.dark = true
	m.boots++
	m.disk.LosePower(m.Uint64())
}

// mayLose reports whether the settings promise to survive this machine's data being lost now.
func (m *machine) mayLose() bool {
	lacking := 0
	for _, other := range m.machines {
		if other != m && other.loss != nil && !other.repaired() {
			lacking++
		}
	}
	return lacking < m.plan.losses()
}

func (m *machine) noteLoss(hidden bool) {
	m.loss = &loss{epoch: m.newest.LastRegistration(m.id).Epoch, hidden: hidden || m.loss != nil && m.loss.hidden}
}

func (m *machine) repaired() bool {
	if m.loss.hidden || m.run == nil || m.run.epoch <= m.loss.epoch {
		return false
	}
	for partition := range m.newest.Partitions() {
		if slices.Contains(partition.Replicas, m.id) && !slices.Contains(partition.ISR, m.id) {
			return false
		}
	}
	m.loss = nil
	return true
}
