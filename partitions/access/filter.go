package access

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/refusal"
)

// Filter chooses ACLs. A nil field, or one that is Any, chooses all. The pattern type
// Match chooses every ACL that bears on the named resource.
type Filter struct {
	Type        kmsg.ACLResourceType
	Name        *string
	PatternType kmsg.ACLResourcePatternType
	Principal   *string
	Host        *string
	Operation   Operation
	Permission  kmsg.ACLPermissionType
}

// Validate refuses a filter with a number that means nothing.
func (f Filter) Validate() error {
	if (f.Type == kmsg.ACLResourceTypeAny || isResourceType(f.Type)) &&
		kmsg.ACLResourcePatternTypeAny <= f.PatternType && f.PatternType <= prefixed &&
		(f.Operation == kmsg.ACLOperationAny || isOperation(f.Operation)) &&
		kmsg.ACLPermissionTypeAny <= f.Permission && f.Permission <= allow {
		return nil
	}
	return refusal.New(kerr.InvalidRequest, "the filter has an unknown resource type, pattern type, operation or permission")
}

// Matching yields the ACLs that a filter chooses, with those of a pattern together.
func (s ACLs) Matching(f Filter) iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		for acl := range s.candidates(f) {
			if f.choosesPattern(acl.Pattern) && f.choosesEntry(acl) && !yield(acl) {
				return
			}
		}
	}
}

// candidates has the ACLs whose names a filter chooses, and costs in proportion to them.
func (s ACLs) candidates(f Filter) iter.Seq[ACL] {
	if f.Name == nil {
		return s.All()
	}
	return func(yield func(ACL) bool) {
		for kind := kmsg.ACLResourceTypeTopic; isResourceType(kind); kind++ {
			for pattern := range s.covering(Resource{kind, *f.Name}) {
				if pattern.Name != *f.Name && f.PatternType != kmsg.ACLResourcePatternTypeMatch {
					continue
				}
				for acl := range s.of(pattern, "") {
					if !yield(acl) {
						return
					}
				}
			}
		}
	}
}

func (f Filter) choosesPattern(p Pattern) bool {
	return (f.Type == kmsg.ACLResourceTypeAny || f.Type == p.Type) &&
		(f.PatternType == kmsg.ACLResourcePatternTypeAny || f.PatternType == kmsg.ACLResourcePatternTypeMatch || f.PatternType == p.PatternType)
}

func (f Filter) choosesEntry(acl ACL) bool {
	return (f.Principal == nil || Principal(*f.Principal) == acl.Principal) &&
		(f.Host == nil || *f.Host == acl.Host) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == acl.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == acl.Permission)
}
