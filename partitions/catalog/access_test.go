package catalog

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/access"
)

func TestUsersACLsAndQuotasSurviveAChangeAndASnapshot(t *testing.T) {
	credentials, err := access.DeriveCredentials("secret")
	require.NoError(t, err)
	change := AccessChange{
		Users:    []access.User{{Name: "not UTF-8 \xff", Credentials: credentials}},
		ACLs:     []access.ACLEdit{{ACL: access.ACL{Pattern: access.Pattern{Resource: access.Topic("a")}, Principal: "User:a", Host: "*", Operation: access.Read}}},
		Quotas:   []access.Quota{{Entity: access.Entity{User: access.Selector{Scope: access.Each}}, Rates: access.Rates{access.Fetched: 7}}},
		DecoyKey: access.NewDecoyKey(),
	}
	draft := Empty().Edit()
	draft.ChangeAccess(change)
	draft.ChangeAccess(AccessChange{DecoyKey: access.NewDecoyKey()})
	for _, made := range []*Change{draft.Change(), draft.Snapshot()} {
		decoded, err := DecodeChange(made.Encode())
		require.NoError(t, err)
		next, applied := Empty().Apply(decoded)
		require.True(t, applied)
		require.Equal(t, change.Users, slices.Collect(next.Users.All()))
		require.Equal(t, []access.ACL{change.ACLs[0].ACL}, slices.Collect(next.ACLs.All()))
		require.Equal(t, change.Quotas, slices.Collect(next.Quotas.All()))
		require.Equal(t, change.DecoyKey, next.Users.DecoyKey)
	}
}
