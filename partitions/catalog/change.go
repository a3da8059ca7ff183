package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/fxamacker/cbor/v2"
)

// changeFormat is the first byte of a stored change.
const changeFormat = 1

// Change leads from one catalog to the next. It holds outcomes, not commands,
// so that brokers of different releases cannot apply it differently.
type Change struct {
	// Base is the version on which it was decided, and the only one it fits.
	Base    Version `cbor:"1,keyasint"`
	Version Version `cbor:"2,keyasint"`
	Cluster Cluster `cbor:"3,keyasint"`
	// These replace their namesakes whole.
	Brokers    []*Broker    `cbor:"4,keyasint,omitempty"`
	Topics     []*Topic     `cbor:"5,keyasint,omitempty"`
	Partitions []*Partition `cbor:"6,keyasint,omitempty"`
	Overrides  *Overrides   `cbor:"8,keyasint,omitempty"`
	// Deleted is applied first, so a name can pass to a new topic at once.
	Deleted []TopicID `cbor:"7,keyasint,omitempty"`
	// Access holds secrets.
	Access *AccessChange `cbor:"9,keyasint,omitempty"`
}

// Apply returns the catalog that follows c. A change decided on another
// version, by a controller that had been replaced, changes nothing. Nor does one
// that no draft of c could have made.
func (c *Catalog) Apply(change *Change) (next *Catalog, applied bool) {
	if change.Base != c.Version {
		return c, false
	}
	draft := c.Edit()
	draft.SetCluster(change.Cluster)
	draft.Overrides = cmp.Or(change.Overrides, c.Overrides)
	for _, id := range change.Deleted {
		if draft.Topic(id) == nil {
			return c, false
		}
		draft.DeleteTopic(id)
	}
	for _, broker := range change.Brokers {
		draft.PutBroker(*broker)
	}
	for _, topic := range change.Topics {
		if draft.Topic(topic.ID) != draft.TopicNamed(topic.Name) {
			return c, false
		}
		draft.PutTopic(*topic)
	}
	for _, partition := range change.Partitions {
		if id, topic := partition.ID, draft.Topic(partition.ID.Topic); topic == nil || id.Index < 0 || int(id.Index) > len(topic.Partitions) {
			return c, false
		}
		draft.PutPartition(*partition)
	}
	if change.Access != nil {
		draft.ChangeAccess(*change.Access)
	}
	draft.Version = change.Version
	return draft.Catalog, true
}

// Snapshot returns the change that leads from the empty catalog to c.
func (c *Catalog) Snapshot() *Change {
	change := &Change{Version: c.Version, Cluster: c.Cluster, Overrides: c.Overrides, Brokers: c.LastRegistrations(), Topics: c.Topics(), Access: c.accessSnapshot()}
	for _, topic := range change.Topics {
		change.Partitions = append(change.Partitions, topic.Partitions...)
	}
	return change
}

// Encode returns the change as it is stored in the metadata log.
func (c *Change) Encode() []byte {
	encoded, err := cbor.Marshal(c)
	if err != nil {
		panic(fmt.Sprintf("cannot encode the change to version %d: %v", c.Version, err))
	}
	return append([]byte{changeFormat}, encoded...)
}

// changeDecoder takes back whatever Encode gives, however long its lists or odd
// its text: a committed change that could not be read would stop every broker.
var changeDecoder, _ = cbor.DecOptions{MaxArrayElements: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()

// DecodeChange is the inverse of Encode.
func DecodeChange(data []byte) (*Change, error) {
	if len(data) == 0 || data[0] != changeFormat {
		return nil, fmt.Errorf("metadata is not in format %d; start the release that wrote it, or a later one", changeFormat)
	}
	change := new(Change)
	if err := changeDecoder.Unmarshal(data[1:], change); err != nil {
		return nil, fmt.Errorf("decode metadata: %w", err)
	}
	if slices.Contains(change.Brokers, nil) || slices.Contains(change.Topics, nil) || slices.Contains(change.Partitions, nil) {
		return nil, errors.New("decode metadata: a list has a null entry")
	}
	return change, nil
}
