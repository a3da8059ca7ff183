package access

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Operation is what a client does to a resource.
type Operation = kmsg.ACLOperation

// The operations that requests need.
const (
	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	ClusterAction   = kmsg.ACLOperationClusterAction
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite

	// twoPhaseCommit is the last that Kafka defines. kmsg lacks it.
	twoPhaseCommit Operation = 15
)

// Resource is something that ACLs guard.
type Resource struct {
	Type kmsg.ACLResourceType `cbor:"1,keyasint"`
	Name string               `cbor:"2,keyasint"`
}

// Cluster is the only resource of its type.
var Cluster = Resource{kmsg.ACLResourceTypeCluster, "kafka-cluster"}

// Topic returns the resource of a topic, which need not exist.
func Topic(name string) Resource { return Resource{kmsg.ACLResourceTypeTopic, name} }

// Group returns the resource of a group.
func Group(id string) Resource { return Resource{kmsg.ACLResourceTypeGroup, id} }

// TransactionalID returns the resource of a transactional id.
func TransactionalID(id string) Resource { return Resource{kmsg.ACLResourceTypeTransactionalId, id} }

// resourceTypes has those that requests act on.
var resourceTypes = map[kmsg.ACLResourceType]struct {
	denial     *kerr.Error
	operations []Operation
}{
	kmsg.ACLResourceTypeTopic:           {kerr.TopicAuthorizationFailed, []Operation{Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs}},
	kmsg.ACLResourceTypeGroup:           {kerr.GroupAuthorizationFailed, []Operation{Read, Delete, Describe, DescribeConfigs, AlterConfigs}},
	kmsg.ACLResourceTypeCluster:         {kerr.ClusterAuthorizationFailed, []Operation{Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite}},
	kmsg.ACLResourceTypeTransactionalId: {kerr.TransactionalIDAuthorizationFailed, []Operation{Write, Describe, twoPhaseCommit}},
}

// Operations lists all that Kafka defines for the resource. The caller must not change it.
func (r Resource) Operations() []Operation { return resourceTypes[r.Type].operations }

// Denial is the code for a client that may not act on the resource.
func (r Resource) Denial() *kerr.Error { return resourceTypes[r.Type].denial }

// Noun says what kind of resource it is, such as "transactional id".
func (r Resource) Noun() string {
	return strings.ReplaceAll(strings.ToLower(r.Type.String()), "_", " ")
}

func (r Resource) String() string {
	if r == Cluster {
		return "the cluster"
	}
	return fmt.Sprint(r.Noun(), " ", quote(r.Name))
}
