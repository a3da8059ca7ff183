package main

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"
)

const (
	wildcard  = "*"
	everyUser = "User:" + wildcard
	// clusterName is what Kafka calls the one resource of its type.
	clusterName = "kafka-cluster"
)

// operationsOn are operations by the type of resource.
type operationsOn map[kmsg.ACLResourceType][]kmsg.ACLOperation

// roles are the --producer and --consumer of kafka-acls.
var roles = map[string]operationsOn{
	"producer": {
		kmsg.ACLResourceTypeTopic:           {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationCreate},
		kmsg.ACLResourceTypeTransactionalId: {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe},
	},
	"consumer": {
		kmsg.ACLResourceTypeTopic: {kmsg.ACLOperationRead, kmsg.ACLOperationDescribe},
		kmsg.ACLResourceTypeGroup: {kmsg.ACLOperationRead},
	},
}

// meaningful are the operations that some request asks about.
var meaningful = operationsOn{
	kmsg.ACLResourceTypeTopic: {
		kmsg.ACLOperationAll, kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete,
		kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
	},
	kmsg.ACLResourceTypeGroup: {
		kmsg.ACLOperationAll, kmsg.ACLOperationRead, kmsg.ACLOperationDelete,
		kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
	},
	kmsg.ACLResourceTypeCluster: {
		kmsg.ACLOperationAll, kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationClusterAction,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationIdempotentWrite,
	},
	kmsg.ACLResourceTypeTransactionalId: {kmsg.ACLOperationAll, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe},
}

// aclFlags have no variables: one that was set for another command, such as TROUPE_GROUP, would grant more than was typed.
type aclFlags struct {
	cluster, prefixed, deny, all bool
}

func typedList(name, usage string) cli.Flag {
	flag := repeatable(name, usage)
	flag.EnvVars = nil
	return flag
}

// naming are the flags that name principals and resources.
func (f *aclFlags) naming() []cli.Flag {
	return []cli.Flag{
		typedList("principal", "for `PRINCIPAL`, such as User:alice, or just alice; * is every user"),
		typedList("topic", "on `TOPIC`; * is every one"),
		typedList("group", "on `GROUP`; * is every one"),
		typedList("transactional-id", "on the transactional `ID`; * is every one"),
		consent(&f.cluster, "cluster", "on the cluster as a whole"),
	}
}

// spelling are the flags that spell out ACLs.
func (f *aclFlags) spelling() []cli.Flag {
	return append(f.naming(),
		consent(&f.prefixed, "prefixed", "on every topic, group or id that starts with the name"),
		typedList("role", "the operations of a `ROLE`: producer or consumer"),
		typedList("operation", "an `OPERATION`, such as read, write, describe-configs or all"),
		consent(&f.deny, "deny", "deny the operations, whatever else allows them"),
		typedList("host", "only from an IP `ADDRESS`, or a range such as 10.0.0.0/8 (default: from anywhere)"),
	)
}

func principals(c *cli.Context) []string {
	names := listed(c, "principal")
	for i, name := range names {
		if !strings.Contains(name, ":") {
			names[i] = "User:" + name
		}
	}
	return names
}

// flagWord spells one of Kafka's names as a command line does: describe-configs.
func flagWord(name fmt.Stringer) string {
	return strings.ReplaceAll(strings.ToLower(name.String()), "_", "-")
}

func (f *aclFlags) resources(c *cli.Context) (resources []aclResource) {
	pattern := kmsg.ACLResourcePatternTypeLiteral
	if f.prefixed {
		pattern = kmsg.ACLResourcePatternTypePrefixed
	}
	for _, kind := range []kmsg.ACLResourceType{kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId} {
		for _, name := range listed(c, flagWord(kind)) {
			resources = append(resources, aclResource{kind, name, pattern})
		}
	}
	if f.cluster {
		resources = append(resources, aclResource{kmsg.ACLResourceTypeCluster, clusterName, kmsg.ACLResourcePatternTypeLiteral})
	}
	return resources
}

// covers reports whether an ACL on r bears on a resource that is named outright. Any of its type bears on the wildcard.
func (r aclResource) covers(named aclResource) bool {
	switch {
	case r.Type != named.Type:
		return false
	case named.Name == wildcard:
		return true
	case r.Pattern == kmsg.ACLResourcePatternTypePrefixed:
		return strings.HasPrefix(named.Name, r.Name)
	}
	return r.Name == wildcard || r.Name == named.Name
}

// spelt returns an ACL for every principal, host, resource and operation, in order.
func (f *aclFlags) spelt(c *cli.Context) (acls []acl, err error) {
	principals, resources, hosts, permission := principals(c), f.resources(c), listed(c, "host"), kmsg.ACLPermissionTypeAllow
	switch {
	case len(principals) == 0:
		return nil, usagef("say whom it is for, as in --principal alice")
	case len(resources) == 0:
		return nil, usagef("say what it is on, with --topic, --group, --transactional-id or --cluster")
	case len(hosts) == 0 && c.IsSet("host"):
		return nil, usagef("--host is empty; give an IP address, or leave the flag out")
	case len(hosts) == 0:
		hosts = []string{wildcard}
	}
	if f.deny {
		permission = kmsg.ACLPermissionTypeDeny
	}
	for _, resource := range resources {
		operations, err := operationsFor(c, resource.Type)
		if err != nil {
			return nil, err
		}
		for _, principal := range principals {
			for _, host := range hosts {
				for _, operation := range operations {
					acls = append(acls, acl{principal, host, permission, operation, resource})
				}
			}
		}
	}
	slices.SortFunc(acls, compareACLs)
	return slices.Compact(acls), nil
}

// words reads a repeatable flag whose values may also have commas between them.
func words(c *cli.Context, flag string) []string {
	return strings.FieldsFunc(strings.Join(listed(c, flag), ","), func(r rune) bool { return r == ',' || r == ' ' })
}

func operationsFor(c *cli.Context, kind kmsg.ACLResourceType) (operations []kmsg.ACLOperation, err error) {
	for _, name := range words(c, "role") {
		role, err := oneOf(roles)(name)
		if err != nil {
			return nil, usagef("--role cannot be %q; %v", name, err)
		}
		if len(listed(c, "topic")) == 0 {
			return nil, usagef("a %s needs a topic; add --topic", name)
		}
		operations = append(operations, role[kind]...)
	}
	for _, name := range words(c, "operation") {
		// ANY would make a filter of a deletion.
		operation, err := kmsg.ParseACLOperation(name)
		if err != nil || operation == kmsg.ACLOperationAny {
			return nil, usagef("there is no operation %q; on a %s, choose from %s", name, flagWord(kind), operationNames(kind))
		}
		operations = append(operations, operation)
	}
	if len(operations) == 0 {
		return nil, usagef("say what may be done to the %s, with a --role that uses one, or an --operation from %s", flagWord(kind), operationNames(kind))
	}
	return operations, nil
}

func operationNames(kind kmsg.ACLResourceType) string {
	var names []string
	for _, operation := range meaningful[kind] {
		names = append(names, flagWord(operation))
	}
	return strings.Join(names, ", ")
}

// checkUseful refuses an ACL that a broker would store, and that no request could ever match.
func (a acl) checkUseful() error {
	_, notAddress := netip.ParseAddr(a.Host)
	_, notRange := netip.ParsePrefix(a.Host)
	switch {
	case !slices.Contains(meaningful[a.Type], a.Operation):
		return usagef("a %s has no operation %s; choose from %s", flagWord(a.Type), flagWord(a.Operation), operationNames(a.Type))
	case !strings.HasPrefix(a.Principal, "User:") || a.Principal == "User:":
		return usagef("no client is ever %q; write User:NAME", a.Principal)
	case a.Host != wildcard && notAddress != nil && notRange != nil:
		return usagef("--host %q would match no client; give an IP address, or a range such as 10.0.0.0/8", a.Host)
	case a.Pattern == kmsg.ACLResourcePatternTypePrefixed && strings.HasSuffix(a.Name, wildcard):
		return usagef("a prefix is taken as it is written; leave the * off %q, or give * alone without --prefixed", a.Name)
	case a.Type == kmsg.ACLResourceTypeTopic && a.Name != wildcard && strings.ContainsAny(a.Name, "*, "):
		return usagef("no topic can be named %q; give a --topic for each, or the start of their names with --prefixed", a.Name)
	}
	return nil
}
