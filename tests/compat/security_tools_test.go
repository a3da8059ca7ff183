package compat_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/tests/compat/cluster"
)

func TestKafkasToolsManageUsersACLsAndQuotas(t *testing.T) {
	s := startSecured(t)
	s.administer(t, "user create admin")
	s.awaitEverywhere(t, "user list", "SCRAM-SHA-512")
	j, config := startJVM(t, s.ctx, s), writeProperties(t, s.javaLogin("SCRAM-SHA-512", "admin", password))
	tool := func(t *testing.T, class, args string) string {
		stdout, _ := j.tool(t, class, append(strings.Fields(args), "--bootstrap-server", s.Listeners["SASL_SSL"], "--command-config", config)...)
		return stdout
	}
	// A change reaches the broker that is asked next a moment after it is acknowledged.
	describes := func(t *testing.T, args string, wanted ...string) {
		t.Helper()
		require.NoError(t, cluster.Await(s.ctx, func() error {
			printed := tool(t, "ConfigCommand", "--describe "+args)
			for _, want := range wanted {
				if !strings.Contains(printed, want) {
					return fmt.Errorf("no %q in:\n%s", want, printed)
				}
			}
			if len(wanted) == 0 && printed != "" {
				return fmt.Errorf("there is still:\n%s", printed)
			}
			return nil
		}))
	}
	s.administer(t, "topic create orders")
	write := func() (string, error) {
		cmd := s.kcat("SCRAM-SHA-256", "shop", "made-by-java", "-P", "-t", "orders")
		cmd.Stdin = strings.NewReader("hello")
		printed, err := cmd.CombinedOutput()
		return string(printed), err
	}

	t.Run("users", func(t *testing.T) {
		require.Equal(t, "Completed updating config for user shop.\n",
			tool(t, "ConfigCommand", "--alter --user shop --add-config SCRAM-SHA-256=[iterations=8192,password=made-by-java]"))
		s.awaitEverywhere(t, "user list --json", `{"name":"shop","mechanisms":["SCRAM-SHA-256"]}`)
		describes(t, "--entity-type users", "'shop' are SCRAM-SHA-256=iterations=8192", "'admin' are SCRAM-SHA-256=iterations=4096, SCRAM-SHA-512=iterations=4096")
	})

	t.Run("acls", func(t *testing.T) {
		const grants = " --allow-principal User:shop --producer --consumer --topic ord --group shop --transactional-id shop --resource-pattern-type prefixed"
		tool(t, "AclCommand", "--add"+grants)
		s.awaitEverywhere(t, "acl list", "ord")
		s.awaitEverywhere(t, "acl list", "GROUP")
		s.awaitEverywhere(t, "acl list", "TRANSACTIONAL_ID")
		printed, err := write()
		require.NoError(t, err, printed)
		require.Contains(t, tool(t, "AclCommand", "--list --topic orders --resource-pattern-type match"),
			"(principal=User:shop, host=*, operation=WRITE, permissionType=ALLOW)")

		// troupe's roles are the tool's shorthands, so they add nothing to them.
		byJava := s.administer(t, "acl list --json")
		require.Equal(t, byJava, s.administer(t, "acl add --json --principal shop --role producer,consumer --topic ord --group shop --transactional-id shop --prefixed"))

		tool(t, "AclCommand", "--remove --force"+grants)
		s.awaitEverywhere(t, "acl list --json", `{"acls":[]}`)
		require.Empty(t, tool(t, "AclCommand", "--list"))
		printed, err = write()
		require.Error(t, err)
		require.Contains(t, printed, "Topic authorization failed")
	})

	t.Run("quotas", func(t *testing.T) {
		for entity, title := range map[string]string{
			"--user billing":                         "user-principal 'billing'",
			"--user billing --client report":         "user-principal 'billing', client-id 'report'",
			"--entity-type clients --entity-default": "the default client-id",
		} {
			tool(t, "ConfigCommand", "--alter --add-config producer_byte_rate=1048576,consumer_byte_rate=2097152 "+entity)
			describes(t, entity, "Quota configs for "+title+" are ", "producer_byte_rate=1048576.0", "consumer_byte_rate=2097152.0")
		}
		// The tool refuses to delete what the broker that it asks does not have yet, and each has applied what precedes this.
		s.administer(t, "user create marker")
		s.awaitEverywhere(t, "user list", "marker")
		tool(t, "ConfigCommand", "--alter --delete-config producer_byte_rate,consumer_byte_rate --entity-type clients --entity-default")
		describes(t, "--entity-type clients --entity-default")
	})

	t.Run("deleting a user", func(t *testing.T) {
		tool(t, "ConfigCommand", "--alter --user shop --delete-config SCRAM-SHA-256")
		s.awaitEverywhere(t, "user list --json", `{"name":"marker","mechanisms":["SCRAM-SHA-256","SCRAM-SHA-512"]}]`)
		printed, err := s.kcat("SCRAM-SHA-256", "shop", "made-by-java", "-L", "-m", "2").CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(printed), "SASL authentication error")
	})
}
