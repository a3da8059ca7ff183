package access

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/refusal"
)

// wildcard is any host, and as a literal name, any resource of a type.
const wildcard = "*"

const (
	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
	allow    = kmsg.ACLPermissionTypeAllow
	deny     = kmsg.ACLPermissionTypeDeny
)

// Pattern is the resources that an ACL is about: the one of that name, or all whose names begin so.
type Pattern struct {
	Resource
	PatternType kmsg.ACLResourcePatternType `cbor:"3,keyasint"`
}

// ACL allows or denies one operation.
type ACL struct {
	Pattern
	Principal Principal `cbor:"4,keyasint"`
	// Host is an address, a range of them such as 10.0.0.0/8, or the wildcard.
	Host       string                 `cbor:"5,keyasint"`
	Operation  Operation              `cbor:"6,keyasint"`
	Permission kmsg.ACLPermissionType `cbor:"7,keyasint"`
}

// compare keeps a pattern's ACLs together, and within those a principal's.
func (a ACL) compare(b ACL) int {
	if order := cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.PatternType, b.PatternType)); order != 0 {
		return order
	}
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(string(a.Principal), string(b.Principal)), strings.Compare(a.Host, b.Host),
		cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
}

// Validate refuses an ACL that Kafka would not store.
func (a ACL) Validate() error {
	var fault string
	switch {
	case !isResourceType(a.Type):
		fault = fmt.Sprintf("%d is no type of resource", a.Type)
	case a.PatternType != literal && a.PatternType != prefixed:
		fault = "its pattern must be literal or prefixed"
	case !isOperation(a.Operation):
		fault = fmt.Sprintf("%d is no operation", a.Operation)
	case a.Permission != allow && a.Permission != deny:
		fault = "it must allow or deny"
	case max(len(a.Name), len(a.Principal), len(a.Host)) > maxName:
		fault = fmt.Sprintf("a name has at most %d bytes", maxName)
	case a.Type == Cluster.Type && a.Name != Cluster.Name:
		fault = "the cluster's name is " + Cluster.Name
	case a.Name == "":
		fault = "its resource has no name"
	case !a.Principal.Valid():
		fault = fmt.Sprintf("the principal %v needs a type, as in User:alice", a.Principal)
	case a.Host == "", strings.Contains(a.Host, "/") && !a.NamesAddresses():
		fault = fmt.Sprintf("the host %s is not an address, a range such as 10.0.0.0/8, or *", quote(a.Host))
	default:
		return nil
	}
	return refusal.New(kerr.InvalidRequest, "the ACL is not valid: %s", fault)
}

func isResourceType(t kmsg.ACLResourceType) bool {
	return kmsg.ACLResourceTypeTopic <= t && t <= kmsg.ACLResourceTypeUser
}

func isOperation(o Operation) bool { return kmsg.ACLOperationAll <= o && o <= twoPhaseCommit }

// NamesAddresses is false for a host such as a DNS name. Kafka stores those, but they match no client.
func (a ACL) NamesAddresses() bool {
	_, notAddress := netip.ParseAddr(a.Host)
	_, notRange := netip.ParsePrefix(a.Host)
	return a.Host == wildcard || notAddress == nil || notRange == nil
}

// coversHost compares addresses, where Kafka compares text: ::1 is also 0:0:0:0:0:0:0:1.
func (a ACL) coversHost(host netip.Addr) bool {
	switch {
	case a.Host == wildcard:
		return true
	case strings.Contains(a.Host, "/"):
		hosts, err := netip.ParsePrefix(a.Host)
		return err == nil && hosts.Contains(host)
	}
	named, err := netip.ParseAddr(a.Host)
	return err == nil && named.Unmap().WithZone("") == host
}

// coversOperation lets whoever may act on a resource describe it. A denial implies no other.
func (a ACL) coversOperation(operation Operation) bool {
	switch {
	case a.Operation == operation, a.Operation == kmsg.ACLOperationAll:
		return true
	case a.Permission == deny:
		return false
	case operation == Describe:
		return a.Operation == Read || a.Operation == Write || a.Operation == Delete || a.Operation == Alter
	}
	return operation == DescribeConfigs && a.Operation == AlterConfigs
}

func (p Pattern) String() string {
	switch {
	case p.PatternType == prefixed:
		return fmt.Sprintf("each %s that begins with %s", p.Noun(), quote(p.Name))
	case p.Name == wildcard:
		return "every " + p.Noun()
	}
	return p.Resource.String()
}

func (a ACL) String() string {
	operation := a.Operation.String()
	if a.Operation == twoPhaseCommit {
		operation = "TWO_PHASE_COMMIT"
	}
	return fmt.Sprintf("%v %s on %v to %v at host %s", a.Permission, operation, a.Pattern, a.Principal, quote(a.Host))
}
