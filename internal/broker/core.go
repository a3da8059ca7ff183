package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/producer"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/replica"
)

// maxOpenFiles bounds the segment and index files that a broker keeps open.
const maxOpenFiles = 2048

// World is all that a Core touches outside itself.
type World struct {
	Host   actors.Host
	Node   bus.Endpoint
	Volume disk.Volume
	// PartitionsFS, if set, takes Volume's place for the partitions.
	PartitionsFS    disk.FS
	DataDir, BootID string
	Settings        *config.Broker
	Logger          *slog.Logger
	// Peers are the cluster's first brokers, this one included.
	Peers []catalog.BrokerID
	// Advertised holds the addresses that the broker registers.
	Advertised catalog.Broker
	// Removed is told when the broker is no longer of its cluster, and must not block.
	Removed func()
}

// Core is a broker without its sockets: everything that decides or stores. The
// simulator runs it as it is, in a World of its own.
type Core struct {
	System       *actors.System
	Controller   *controller.Service
	Replicas     *replica.Service
	Groups       *group.Service
	Transactions *transaction.Service
	Producers    *producer.Service

	directory *disk.Directory
	files     *disk.Cache
	serving   bool
}

// OpenCore takes the data directory, and the messages of a node that has not yet
// started. The next steps are Controller.Join, and then Serve.
func OpenCore(w World) (*Core, error) {
	reserve := disk.NewReserve(w.Volume, w.DataDir, w.Settings.DiskReserve, log.Dispensable)
	directory, err := disk.OpenDirectory(reserve, w.DataDir, int32(w.Node.ID()), w.BootID)
	if err != nil {
		return nil, err
	}
	c := &Core{System: actors.NewSystem(w.Host, w.Logger, w.Node.Tracer()), directory: directory}
	c.Controller, err = controller.Open(controller.Options{
		Node: w.Node, System: c.System, Directory: directory, Settings: w.Settings, Logger: w.Logger,
		Peers: w.Peers, Endpoints: w.Advertised.Endpoints, Bus: w.Advertised.Bus, Removed: w.Removed,
	})
	if err != nil {
		return nil, errors.Join(err, directory.Close(directory.WasClean()))
	}
	c.files = disk.NewCache(cmp.Or[disk.FS](w.PartitionsFS, reserve), maxOpenFiles)
	c.Replicas = replica.NewService(replica.Options{
		Node: w.Node, System: c.System, Controller: c.Controller, Settings: w.Settings,
		Files: c.files, Reserve: reserve, DataDir: directory.Path(), BootID: w.BootID, Intact: !directory.MayHaveLostData(), Logger: w.Logger,
	})
	c.Groups = group.NewService(group.Options{Node: w.Node, System: c.System, Replicas: c.Replicas, Settings: &w.Settings.Groups})
	c.Transactions = transaction.NewService(transaction.Options{
		Node: w.Node, System: c.System, Replicas: c.Replicas, Settings: &w.Settings.Transactions,
	})
	c.Producers = producer.NewService(producer.Options{
		Node: w.Node, System: c.System, Replicas: c.Replicas, Groups: c.Groups, Controller: c.Controller,
		Expiration: func() time.Duration {
			return c.Replicas.Served().Current().Settings(w.Node.ID(), w.Settings).Topic(nil).ProducerIDExpiration
		},
	})
	return c, nil
}

// Serve starts the replicas and coordinators of a broker that has joined its cluster.
func (c *Core) Serve(epoch catalog.BrokerEpoch) {
	c.serving = true
	c.Replicas.Start(epoch)
	c.Groups.Start()
	c.Transactions.Start()
	c.Producers.Start()
}

// Close syncs every log, and records a clean stop if it could.
func (c *Core) Close() error { return c.stop(false) }

// Kill stops the core as the end of its process would, writing nothing more.
func (c *Core) Kill() error { return c.stop(true) }

// StopReplicas is Kill for all but the broker's member of the metadata quorum. Kill must follow.
func (c *Core) StopReplicas() {
	c.stopCoordinators()
	c.Replicas.Kill()
	c.Controller.ReplicasStopped()
}

func (c *Core) stopCoordinators() {
	if c.serving {
		c.Producers.Close()
		c.Transactions.Close()
		c.Groups.Close()
	}
}

func (c *Core) stop(killed bool) (logsErr error) {
	c.stopCoordinators()
	if killed {
		c.Replicas.Kill()
	} else {
		logsErr = c.Replicas.Close()
	}
	c.files.Close()
	// Logs that this run never opened are as the last run left them.
	synced := logsErr == nil && (c.serving || c.directory.WasClean())
	return errors.Join(logsErr, c.Controller.Close(), c.directory.Close(!killed && synced))
}
