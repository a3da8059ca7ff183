package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group/internal/classic"
	"github.com/troupe/troupe/coordinator/group/internal/consumer"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

// membership is what the two protocols have in common.
type membership interface {
	Exists() bool
	Size() int
	EmptySince() (since time.Time, empty bool)
	Listing() (protocolType, state string)
	Subscriptions(*catalog.Catalog) (topics map[string]bool, known bool)
	Leave([]kmsg.LeaveGroupRequestMember, *shard.Step) []error
	Report() report.Group
	Resume(*shard.Step)
	Tick(*shard.Step)
	Erase(*shard.Step)
	Close(error)
}

// Group is the rules of one group: its offsets, and its members under one of two
// protocols. Only an empty group changes protocol, and it keeps its offsets.
type Group struct {
	id       string
	settings *config.Groups
	newID    func() string

	offsets map[place]committed
	// pending holds the offsets of open transactions.
	pending map[batch.ProducerID]map[place]committed
	// These are the sizes of those two.
	offsetBytes, pendingBytes int
	// commits counts the offsets that have been stored or replayed.
	commits uint64
	// The group is a classic one unless consumer exists. The other of the two is
	// then empty, and so gives the right answer to those who come to it.
	classic  *classic.Group
	consumer *consumer.Group
}

// New returns a group with no members and no offsets. Member ids come from newID.
func New(id string, settings *config.Groups, newID func() string) *Group {
	g := &Group{id: id, settings: settings, newID: newID}
	g.classic = g.newClassic()
	return g
}

func (g *Group) newClassic() *classic.Group { return classic.New(g.id, &g.settings.Classic, g.newID) }

func (g *Group) newConsumer() *consumer.Group {
	return consumer.New(g.id, &g.settings.Consumer, g.newID)
}

func (g *Group) isConsumer() bool { return g.consumer != nil && g.consumer.Exists() }

func (g *Group) members() membership {
	if g.isConsumer() {
		return g.consumer
	}
	return g.classic
}

func (g *Group) exists() bool {
	return len(g.offsets) > 0 || len(g.pending) > 0 || g.members().Exists()
}

func (g *Group) empty() bool {
	_, empty := g.members().EmptySince()
	return empty
}

// Owner returns the group that a record of __consumer_offsets belongs to.
func Owner(recordKey []byte) (id string, known bool) {
	in := kbin.Reader{Src: recordKey}
	recordType, id := in.Int16(), in.String()
	return id, in.Ok() && (recordType == offsetRecord || recordType == classic.RecordType || consumer.Stores(recordType))
}

// Replay implements shard.Machine.
func (g *Group) Replay(record batch.Record) error {
	key := &kbin.Reader{Src: record.Key}
	recordType := key.Int16()
	key.Span(int(key.Int16())) // The group's id.
	switch recordType {
	case offsetRecord:
		return g.replayOffset(batch.NoProducerID, record)
	case classic.RecordType:
		return g.classic.Replay(record.Value)
	}
	if g.consumer == nil {
		g.consumer = g.newConsumer()
	}
	return g.consumer.Replay(recordType, key, record.Value)
}

// Resume implements shard.Machine.
func (g *Group) Resume(step *shard.Step) {
	g.members().Resume(step)
	g.TopicsDeleted(step)
}

// Tick implements shard.Machine.
func (g *Group) Tick(step *shard.Step) { g.members().Tick(step) }

// Close implements shard.Machine.
func (g *Group) Close(err error) { g.members().Close(err) }

// Summary implements shard.Machine.
func (g *Group) Summary() (listing Listing, exists bool) {
	if listing.Type = "classic"; g.isConsumer() {
		listing.Type = "consumer"
	}
	listing.ProtocolType, listing.State = g.members().Listing()
	return listing, g.exists()
}

// Serve implements shard.Machine.
func (g *Group) Serve(request Request, step *shard.Step) {
	switch call := request.(type) {
	case *Join:
		if err := g.join(call, step); err != nil {
			call.Reject(step, err)
		}
		call.In = nil // A call that is parked must keep no more than the group has counted.
	case *Sync:
		if err := g.classic.Sync(call.In, &call.Caller, step); err != nil {
			call.Reject(step, err)
		}
		call.In = nil
	case *heartbeat:
		call.Answer(step, kmsg.NewPtrHeartbeatResponse(), g.classic.Heartbeat(call.In, step))
	case *Leave:
		call.Answer(step, g.members().Leave(call.In, step), nil)
	case *consumerHeartbeat:
		response, err := g.consumerHeartbeat(call, step)
		call.Answer(step, response, err)
	case *CommitOffsets:
		call.Answer(step, Done{}, g.commit(&call.In, step))
	case *FetchOffsets:
		offsets, err := g.fetch(&call.In, step.Catalog)
		step.Final = true // Stale offsets would have a member read again what its group has handled.
		call.Answer(step, offsets, err)
	case *DeleteOffsets:
		subscribed, err := g.deleteOffsets(call.In, step)
		call.Answer(step, subscribed, err)
	case *Describe:
		if g.exists() && !g.isConsumer() {
			call.Answer(step, g.classic.Describe(), nil)
		} else {
			call.Reject(step, g.notFound("classic"))
		}
	case *DescribeConsumers:
		if g.isConsumer() {
			call.Answer(step, g.consumer.Describe(step.Catalog), nil)
		} else {
			call.Reject(step, g.notFound("consumer"))
		}
	case *Delete:
		call.Answer(step, Done{}, g.delete(step))
	}
}

// notFound has Kafka's words, which its tools print as they are.
func (g *Group) notFound(wantedType string) error {
	if g.exists() {
		return refusal.New(kerr.GroupIDNotFound, "Group %s is not a %s group.", g.id, wantedType)
	}
	return refusal.New(kerr.GroupIDNotFound, "Group %s not found.", g.id)
}

func (g *Group) join(call *Join, step *shard.Step) error {
	if g.isConsumer() && !g.empty() {
		return refusal.New(kerr.InconsistentGroupProtocol, "the group's members use group.protocol=consumer; only an empty group changes its protocol")
	}
	if err := g.classic.Join(call.In, call.Client, &call.Caller, step); err != nil {
		return err
	}
	if g.isConsumer() {
		g.consumer.Erase(step)
		g.consumer = nil
	}
	return nil
}

func (g *Group) consumerHeartbeat(call *consumerHeartbeat, step *shard.Step) (*consumer.Response, error) {
	switch {
	case g.isConsumer():
		return g.consumer.Heartbeat(call.In, call.Client, step)
	case !consumer.Joins(call.In):
		return nil, g.notFound("consumer")
	case !g.empty():
		return nil, refusal.New(kerr.GroupIDNotFound,
			"group %q has members that use group.protocol=classic; stop them first, since only an empty group changes its protocol", g.id)
	}
	// Kafka's tools expect the end of one type of group before the start of another.
	first, successor := len(step.Records), g.newConsumer()
	g.classic.Erase(step)
	response, err := successor.Heartbeat(call.In, call.Client, step)
	if err != nil {
		step.Records = step.Records[:first]
		return nil, err
	}
	g.classic, g.consumer = g.newClassic(), successor
	return response, nil
}

func (g *Group) delete(step *shard.Step) error {
	switch {
	case !g.exists():
		return g.notFound("")
	case !g.empty():
		return refusal.New(kerr.NonEmptyGroup, "the group has members; stop them first")
	}
	g.erase("a client asked for it", step)
	return nil
}

func (g *Group) erase(cause string, step *shard.Step) {
	erased := g.eraseOffsets(step, func(place, committed) bool { return true })
	g.members().Erase(step)
	g.classic, g.consumer = g.newClassic(), nil
	step.Decide("group-deleted", cause, "the group goes, with offsets=%d", erased)
}
