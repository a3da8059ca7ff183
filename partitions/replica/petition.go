package replica

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

// PetitionInterval is how long a petition is left to the controller's client
// before the replica makes it again.
const PetitionInterval = 2 * time.Second

// Plea is what a petition asks for.
type Plea int

// The numbers cross the bus.
const (
	// AlterISR comes from a leader. It is settled by any change of the
	// partition's epoch, and by nothing else: were a refusal to settle it, a
	// late copy might still be granted after the leader had forgotten it.
	AlterISR Plea = 1
	// NewEpoch comes from a leader that restarted, and so has forgotten what it
	// told its followers in this epoch.
	NewEpoch Plea = 2
	// StepDown takes a replica that keeps failing out of the ISR.
	StepDown Plea = 3
	// LostData makes a replica neither in sync nor eligible.
	LostData Plea = 4
	// ReportLog tells how complete a log is, while the partition has no leader.
	ReportLog Plea = 5
	// AdoptRule comes from a leader, once the start of its epoch is committed under the
	// partition's WantedQuorum, and on the replicas that a move keeps. It is settled as AlterISR is.
	AdoptRule Plea = 6
)

func (p Plea) String() string {
	names := map[Plea]string{
		AlterISR: "alter-isr", NewEpoch: "new-epoch", StepDown: "step-down", LostData: "lost-data", ReportLog: "report-log", AdoptRule: "adopt-rule",
	}
	if name, ok := names[p]; ok {
		return name
	}
	return fmt.Sprintf("plea %d", int(p))
}

// Petition is what a replica asks of the controller. It learns the result from
// the catalog.
type Petition struct {
	Plea      Plea                `cbor:"1,keyasint"`
	Partition catalog.PartitionID `cbor:"2,keyasint"`
	From      Member              `cbor:"3,keyasint"`
	// LeaderEpoch and PartitionEpoch are those that the replica knew.
	LeaderEpoch    batch.LeaderEpoch      `cbor:"4,keyasint"`
	PartitionEpoch catalog.PartitionEpoch `cbor:"5,keyasint"`
	Cause          string                 `cbor:"6,keyasint,omitempty"`

	// Enter and Leave belong to AlterISR. Silent lists all the followers that the
	// leader cannot reach, which may be the leader's own fault. They fall silent
	// one by one, so some may have left the ISR already.
	Enter  []Member           `cbor:"7,keyasint,omitempty"`
	Leave  []catalog.BrokerID `cbor:"8,keyasint,omitempty"`
	Silent []catalog.BrokerID `cbor:"9,keyasint,omitempty"`
	// Log belongs to ReportLog: the latest epoch whose start the replica has
	// reached, and its end offset.
	Log EpochEnd `cbor:"10,keyasint,omitzero"`
}

// Member is one run of a broker.
type Member struct {
	ID    catalog.BrokerID    `cbor:"1,keyasint"`
	Epoch catalog.BrokerEpoch `cbor:"2,keyasint"`
}

// Describe says in a few words what is asked, for a trace.
func (p *Petition) Describe() string {
	text := fmt.Sprintf("%v epoch=%d", p.Plea, p.LeaderEpoch)
	for _, member := range p.Enter {
		text += fmt.Sprintf(" +%d", member.ID)
	}
	for _, id := range p.Leave {
		text += fmt.Sprintf(" -%d", id)
	}
	if p.Plea == ReportLog {
		text += fmt.Sprintf(" last-epoch=%d end=%d", p.Log.Epoch, p.Log.End)
	}
	return text
}

func newPetition(plea Plea, self Member, partition *catalog.Partition, cause string) *Petition {
	return &Petition{
		Plea: plea, Partition: partition.ID, From: self,
		LeaderEpoch: partition.LeaderEpoch, PartitionEpoch: partition.Epoch, Cause: cause,
	}
}
