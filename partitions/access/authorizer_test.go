package access

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

var alice = NewClient("User:alice", "10.0.0.1")

func rule(permission kmsg.ACLPermissionType, operation Operation, patternType kmsg.ACLResourcePatternType, topic string) ACL {
	return ACL{Pattern: Pattern{Topic(topic), patternType}, Principal: alice.Principal, Host: wildcard, Operation: operation, Permission: permission}
}

func setOf(acls ...ACL) (set ACLs) {
	for _, acl := range acls {
		set = set.With(ACLEdit{ACL: acl})
	}
	return set
}

func TestADenialOutweighsAllButASuperUser(t *testing.T) {
	denial := rule(deny, Read, prefixed, "a")
	acls := setOf(rule(allow, Read, literal, "ab"), denial)
	require.Equal(t, Verdict{DeniedBy: denial}, new(Authorizer).Judge(acls, alice, Read, Topic("ab")))
	require.True(t, new(Authorizer).Allows(acls, alice, Describe, Topic("ab")), "an allowance implies Describe, and a denial does not")
	require.True(t, (&Authorizer{SuperUsers: map[Principal]bool{alice.Principal: true}}).Allows(acls, alice, Read, Topic("ab")))
	require.True(t, (*Authorizer)(nil).Allows(acls, alice, Read, Topic("ab")))
}

func TestAnyACLOnAResourceClosesItToOthers(t *testing.T) {
	open, bob := &Authorizer{AllowIfNoACL: true}, NewClient("User:bob", "10.0.0.2")
	acls := setOf(rule(allow, Read, prefixed, "a"))
	require.False(t, open.Allows(acls, bob, Write, Topic("ab")))
	require.True(t, open.Allows(acls, bob, Write, Topic("b")))
	require.True(t, open.Allows(acls, bob, Read, Group("ab")))
}

func TestHostsAreComparedAsAddresses(t *testing.T) {
	for _, test := range []struct {
		host, client string
		covered      bool
	}{
		{"10.0.0.1", "::ffff:10.0.0.1", true}, {"0:0:0:0:0:0:0:1", "::1", true}, {"fe80::1", "fe80::1%eth0", true},
		{"10.0.0.0/8", "10.9.9.9", true}, {"10.0.0.0/8", "11.0.0.1", false}, {"localhost", "127.0.0.1", false},
	} {
		require.Equal(t, test.covered, ACL{Host: test.host}.coversHost(NewClient(Anonymous, test.client).Host), "%+v", test)
	}
}

func TestSomeTopicIsAllowedUnlessEveryAllowanceIsDenied(t *testing.T) {
	some := func(acls ...ACL) bool { return new(Authorizer).AllowsSomeTopic(setOf(acls...), alice, Write) }
	require.False(t, some(rule(allow, Read, literal, "a")))
	require.True(t, some(rule(allow, Write, literal, "a")))
	require.True(t, some(rule(allow, Write, prefixed, "a"), rule(deny, Write, literal, "a")))
	require.False(t, some(rule(allow, Write, prefixed, "ab"), rule(deny, Write, prefixed, "a")))
	require.False(t, some(rule(allow, Write, literal, "a"), rule(deny, Write, literal, wildcard)))
}

// The search among prefixes skips most of the set. It must find what a look at each ACL would.
func TestTheSearchAgreesWithALookAtEveryACL(t *testing.T) {
	name := rapid.StringMatching(`[ab]{1,4}|\*`)
	acl := rapid.Custom(func(t *rapid.T) ACL {
		drawn := rule(rapid.SampledFrom([]kmsg.ACLPermissionType{allow, allow, deny}).Draw(t, "permission"),
			rapid.SampledFrom([]Operation{Read, Write, kmsg.ACLOperationAll}).Draw(t, "operation"),
			rapid.SampledFrom([]kmsg.ACLResourcePatternType{literal, prefixed}).Draw(t, "pattern"), name.Draw(t, "name"))
		drawn.Type = rapid.SampledFrom([]kmsg.ACLResourceType{kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup}).Draw(t, "type")
		drawn.Principal = rapid.SampledFrom([]Principal{alice.Principal, everyone, "User:bob"}).Draw(t, "principal")
		return drawn
	})
	rapid.Check(t, func(t *rapid.T) {
		acls, topic := setOf(rapid.SliceOfN(acl, 0, 40).Draw(t, "acls")...), name.Draw(t, "topic")
		var covering []ACL
		verdicts := map[kmsg.ACLPermissionType]bool{}
		for acl := range acls.All() {
			if acl.Type == kmsg.ACLResourceTypeTopic &&
				(acl.PatternType == prefixed && strings.HasPrefix(topic, acl.Name) || acl.PatternType == literal && (acl.Name == topic || acl.Name == wildcard)) {
				covering = append(covering, acl)
				verdicts[acl.Permission] = verdicts[acl.Permission] || acl.Principal != "User:bob" && acl.Operation != Write
			}
		}
		require.Equal(t, verdicts[allow] && !verdicts[deny], new(Authorizer).Allows(acls, alice, Read, Topic(topic)))
		require.ElementsMatch(t, covering, slices.Collect(acls.Matching(Filter{
			Type: kmsg.ACLResourceTypeTopic, Name: &topic, PatternType: kmsg.ACLResourcePatternTypeMatch,
			Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
		})))
	})
}

func TestAnEditLeavesEarlierSetsAlone(t *testing.T) {
	var sets []ACLs
	var all []ACL
	for i := range 100 {
		all = append(all, rule(allow, Read, literal, strings.Repeat("a", i+1)))
	}
	for set, i := setOf(all...), 0; i < len(all); i++ {
		sets, set = append(sets, set), set.With(ACLEdit{all[i], true})
	}
	for i, set := range sets {
		require.Equal(t, all[i:], slices.Collect(set.All()))
	}
}

func TestAnACLThatKafkaWouldNotStoreIsRefused(t *testing.T) {
	require.NoError(t, rule(allow, Read, literal, "a").Validate())
	for want, spoil := range map[string]func(*ACL){
		"no type of resource": func(a *ACL) { a.Type = kmsg.ACLResourceTypeAny },
		"literal or prefixed": func(a *ACL) { a.PatternType = kmsg.ACLResourcePatternTypeMatch },
		"is no operation":     func(a *ACL) { a.Operation = kmsg.ACLOperationAny },
		"allow or deny":       func(a *ACL) { a.Permission = kmsg.ACLPermissionTypeAny },
		"kafka-cluster":       func(a *ACL) { a.Type = Cluster.Type },
		"has no name":         func(a *ACL) { a.Name = "" },
		"as in User:alice":    func(a *ACL) { a.Principal = "alice" },
		"not an address":      func(a *ACL) { a.Host = "10.0.0.0/99" },
	} {
		acl := rule(allow, Read, literal, "a")
		spoil(&acl)
		require.ErrorIs(t, acl.Validate(), kerr.InvalidRequest)
		require.ErrorContains(t, acl.Validate(), want)
	}
}
