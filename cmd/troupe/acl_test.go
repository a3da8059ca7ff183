package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func aclLines(t *testing.T, line string) (lines []string) {
	t.Helper()
	for _, a := range decode[aclList](t, output(t, line+" --json")).ACLs {
		lines = append(lines, a.String())
	}
	return lines
}

func TestTheRolesAreEnoughToProduceAndConsume(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, nil)
	for _, user := range []string{"shop", "billing"} {
		feed(t, secret, "user create "+user+g.plaintext).succeeds(t)
	}
	producer := " --principal shop --role producer --topic shop. --transactional-id shop. --prefixed" + g.plaintext
	require.Equal(t, []string{
		`ALLOW WRITE on TOPIC "shop." (PREFIXED) for User:shop from *`,
		`ALLOW CREATE on TOPIC "shop." (PREFIXED) for User:shop from *`,
		`ALLOW DESCRIBE on TOPIC "shop." (PREFIXED) for User:shop from *`,
		`ALLOW WRITE on TRANSACTIONAL_ID "shop." (PREFIXED) for User:shop from *`,
		`ALLOW DESCRIBE on TRANSACTIONAL_ID "shop." (PREFIXED) for User:shop from *`,
	}, aclLines(t, "acl add"+producer))
	require.Equal(t, `Added 3 ACLs.

PRINCIPAL     HOST  PERMISSION  OPERATION  RESOURCE  NAME         PATTERN
User:billing  *     ALLOW       READ       TOPIC     shop.orders  LITERAL
User:billing  *     ALLOW       DESCRIBE   TOPIC     shop.orders  LITERAL
User:billing  *     ALLOW       READ       GROUP     billing      LITERAL
`, output(t, "acl add --principal User:billing --role consumer --topic shop.orders --group billing"+g.plaintext))

	quietly := func(stdin, line string) string {
		command := feed(t, stdin, line)
		stdout := command.succeeds(t)
		require.Empty(t, command.stderr.String())
		return stdout
	}
	require.Contains(t, quietly("", "topic create shop.orders"+g.as("shop")), "with 1 partition")
	quietly("a\n", "produce shop.orders"+g.as("shop"))
	quietly("b\n", "produce shop.orders --transactional-id shop.1"+g.as("shop"))
	require.Equal(t, "a\nb\n", quietly("", "consume shop.orders --until-end --isolation read_committed"+g.as("billing")))
	require.Equal(t, "a\nb\n", quietly("", "consume shop.orders --until-end --group billing"+g.as("billing")))
	require.Contains(t, quietly("", "group describe billing"+g.as("billing")), "shop.orders")
	quietly("", "group reset billing --to-earliest --execute"+g.as("billing"))

	output(t, "acl add --principal * --deny --operation read --topic * --host 127.0.0.1"+g.plaintext)
	start(t, "consume shop.orders --until-end"+g.as("billing")).fails(t, exitFailure, "not authorised")
	require.Len(t, aclLines(t, "acl delete"+producer), 5)
	feed(t, "c\n", "produce shop.orders"+g.as("shop")).fails(t, exitFailure, "not authorised")
}

func TestListShowsWhatBearsOnANameAndDeleteTakesOnlyWhatIsSpelt(t *testing.T) {
	g := startGuarded(t, nil)
	t.Setenv("TROUPE_BOOTSTRAP_SERVER", g.plaintext[len(" -b "):])
	t.Setenv("TROUPE_GROUP", "meant-for-consume")
	require.JSONEq(t, `{"acls": []}`, output(t, "acl list --json"))
	require.JSONEq(t, `{"acls": [{"principal": "User:CN=ops,O=Shop", "host": "10.0.0.0/8", "permission": "ALLOW", "operation": "DESCRIBE_CONFIGS",
		"resource_type": "CLUSTER", "resource_name": "kafka-cluster", "pattern_type": "LITERAL"}]}`,
		output(t, "acl add --json --principal CN=ops,O=Shop --cluster --operation DescribeConfigs --host 10.0.0.0/8"))
	add := func(flags string) string { return aclLines(t, "acl add --operation read "+flags)[0] }
	everyone, prefix := add("--principal * --topic *"), add("--principal a --topic ord --prefixed")
	exact, denial, group := add("--principal a --topic orders"), add("--principal a --topic orders --deny"), add("--principal b --group orders")
	other := add("--principal b --topic other")

	require.ElementsMatch(t, []string{everyone, prefix, exact, denial}, aclLines(t, "acl list --topic orders"))
	require.ElementsMatch(t, []string{everyone, group, other}, aclLines(t, "acl list --principal b"))
	require.ElementsMatch(t, []string{everyone, other}, aclLines(t, "acl list --principal b --topic *"))

	start(t, "acl delete --principal a --topic ord --operation read").fails(t, exitFailure, "nothing was deleted")
	partly := start(t, "acl delete --principal a --topic orders --operation read,write")
	require.Contains(t, partly.succeeds(t), "Deleted 1 ACL.")
	require.Contains(t, partly.stderr.String(), `there was no ACL to ALLOW WRITE on TOPIC "orders"`)
	require.ElementsMatch(t, []string{prefix, denial}, aclLines(t, "acl delete --principal a --all"))
	require.Len(t, aclLines(t, "acl list"), 4)
}

func TestAnACLThatCouldNotMeanWhatWasTypedIsRefused(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"add --topic t --operation read":                               "--principal alice",
		"add --principal a --operation read":                           "--topic, --group",
		"add --principal a --topic t":                                  "--operation from all, read, write",
		"add --principal a --topic t --operation peek":                 `no operation "peek"`,
		"add --principal a --group g --operation write":                "a group has no operation write",
		"add --principal a --topic t --role admin":                     "choose from consumer, producer",
		"add --principal a --group g --role consumer":                  "add --topic",
		"add --principal a --topic t --group g --role producer":        "may be done to the group",
		"add --principal user:a --topic t --operation read":            "write User:NAME",
		"add --principal a --topic t* --operation read":                "--prefixed",
		"add --principal a --topic s,t --operation read":               "a --topic for each",
		"add --principal a --topic * --prefixed --operation read":      "leave the * off",
		"add --principal a --topic t --operation read --host app.test": "give an IP address",
		"add --principal a --topic t --operation read --host=":         "--host is empty",
		"delete --principal a --topic t --operation any":               `no operation "any"`,
		"delete --all":                         "give it --principal",
		"delete --all --principal a --topic t": "no resource",
	} {
		t.Run(line, func(t *testing.T) { start(t, "acl "+line).fails(t, exitUsage, want) })
	}
	start(t, "acl list").fails(t, exitFailure, "SECURITY_DISABLED", "authorizer.class.name=")
}
