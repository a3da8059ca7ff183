package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAUserIsCreatedGivenANewPasswordAndDeleted(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, nil)
	// loginsWith counts the mechanisms by which alice gets in.
	loginsWith := func(password string) (count int) {
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
			if start(t, "topic list --user alice --sasl-mechanism "+mechanism+g.saslSSL+g.trust(), "--password-file", fileOf(t, password)).wait(t) == 0 {
				count++
			}
		}
		return count
	}
	admin := g.as("admin")
	require.Equal(t, "Created user alice.\n", feed(t, " first \n", "user create alice"+admin).succeeds(t))
	require.Equal(t, 3, loginsWith(" first "))
	require.Zero(t, loginsWith("first"))
	require.JSONEq(t, `{"users": [{"name": "admin", "mechanisms": ["SCRAM-SHA-256", "SCRAM-SHA-512"]},
		{"name": "alice", "mechanisms": ["SCRAM-SHA-256", "SCRAM-SHA-512"]}]}`, output(t, "user list --json"+admin))
	feed(t, "second", "user create alice"+admin).fails(t, exitFailure, "already a user", "troupe user alter")

	require.JSONEq(t, `{"name": "alice"}`, output(t, "user alter alice --json --new-password-file "+fileOf(t, "second")+admin))
	require.Zero(t, loginsWith(" first "))
	require.Equal(t, 3, loginsWith("second"))

	require.Equal(t, "Deleted user alice.\n", output(t, "user delete alice"+admin))
	require.Zero(t, loginsWith("second"))
	require.Equal(t, "USER   MECHANISMS\nadmin  SCRAM-SHA-256,SCRAM-SHA-512\n", output(t, "user list"+admin))
	for _, verb := range []string{"alter", "delete"} {
		feed(t, "third", "user "+verb+" alice"+admin).fails(t, exitFailure, `there is no user "alice"`)
	}
}

func TestDeletingOnesOwnUserGetsAWarning(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, nil)
	feed(t, secret, "user create alice"+g.plaintext).succeeds(t)
	other := start(t, "user delete alice"+g.as("admin"))
	other.succeeds(t)
	require.Empty(t, other.stderr.String())
	own := start(t, "user delete admin"+g.as("admin"))
	require.Equal(t, "Deleted user admin.\n", own.succeeds(t))
	require.Contains(t, own.stderr.String(), `if that locks you out, see "A lost password"`)
}

func TestAUserIsNotMadeOfABadPasswordOrName(t *testing.T) {
	t.Parallel()
	start(t, "user create bob "+secret).failsDiscreetly(t, exitUsage, "only the user's name", "--new-password-file")
	start(t, "user create").fails(t, exitUsage, "NAME is missing")
	feed(t, secret, "user create", "").fails(t, exitUsage, "name is empty")
	feed(t, "", "user create bob").fails(t, exitFailure, "standard input is empty")
	feed(t, secret+"\n"+secret, "user create bob").failsDiscreetly(t, exitFailure, "more than a password")
	require.JSONEq(t, `{"users": []}`, output(t, "user list --json"))
}
