package inspect

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

// Desk is where each broker gives its Report.
var Desk = bus.Matter[Question, Report]{Name: "report", ReadOnly: true}

// Question is what one broker is asked.
type Question struct {
	// Patience is how long it may wait for its actors.
	Patience time.Duration
	Actors   bool

	// These ask for the extents of logs, which wakes no replica.
	AllPartitions bool
	Topics        []string
	// Partitions asks the replicas themselves.
	Partitions []PartitionName

	// A group or a transactional id that is named brings its coordinator's partition.
	Groups          []string
	AllGroups       bool
	Transactions    []string
	Producers       []batch.ProducerID
	AllTransactions bool

	// History is that of all that is named, and of the brokers.
	History bool
	Latest  bool
}

// MaxNamed bounds each list of a Question. A survey's leads stay well within it.
const MaxNamed = 4 * maxLeads

// Validate refuses a question that names too much.
func (q *Question) Validate() error {
	if most := max(len(q.Topics), len(q.Partitions), len(q.Groups), len(q.Transactions), len(q.Producers)); most > MaxNamed {
		return fmt.Errorf("the question names %d things of one kind, and the limit is %d", most, MaxNamed)
	}
	return nil
}

// Report is one broker's answer.
type Report struct {
	Started time.Time
	// ReplicasStopped means that a fault has left it nothing but its vote.
	Serving, ReplicasStopped bool
	DiskFull                 bool
	// Unheard are the peers with which it has been out of contact for its session timeout.
	Unheard []bus.NodeID
	Limits  Limits
	Actors  []Actor

	// Controller is the active one as far as it knows, or NoBroker.
	Controller        bus.NodeID
	ControllerSilence time.Duration
	Voters            []bus.NodeID

	// These are from its catalog.
	Version    catalog.Version
	ClusterID  string
	Brokers    []*catalog.Broker // with those that have been removed
	TopicNames []string
	Topics     []TopicReport

	Groups       shard.Inspection[report.Group]
	Transactions shard.Inspection[transaction.Report]
	History      map[bus.Subject]bus.Recollection
	Latest       []bus.Event
}

// Limits are the settings of a broker that explain what it does.
type Limits struct {
	// These are broker.session.timeout.ms, replica.lag.time.max.ms and troupe.disk.reserve.bytes.
	SessionTimeout, ReplicaLagTime time.Duration
	DiskReserve                    int64
}

// TopicReport is a topic, with those of its partitions that were asked about.
type TopicReport struct {
	Name            string
	PartitionCount  int
	MinISR          int
	UncleanElection bool
	Partitions      []PartitionReport
}

// PartitionReport is the catalog's word on a partition, and that of the broker's replica.
type PartitionReport struct {
	Catalog *catalog.Partition `cbor:"1,keyasint"`
	// Extent is nil if the broker has no open log of it.
	Extent *replica.Extent `cbor:"2,keyasint,omitempty"`
	// A replica that was asked gives a Report, or else Trouble says why it did not.
	Report  *replica.Report `cbor:"3,keyasint,omitempty"`
	Trouble string          `cbor:"4,keyasint,omitempty"`
	Asked   bool            `cbor:"5,keyasint,omitempty"`
}
