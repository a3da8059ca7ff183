package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"
)

// acl allows or denies one operation. Its JSON has the names of Kafka's protocol, such as "TRANSACTIONAL_ID".
type acl struct {
	Principal  string                 `json:"principal"`
	Host       string                 `json:"host"`
	Permission kmsg.ACLPermissionType `json:"permission"`
	Operation  kmsg.ACLOperation      `json:"operation"`
	aclResource
}

type aclResource struct {
	Type    kmsg.ACLResourceType        `json:"resource_type"`
	Name    string                      `json:"resource_name"`
	Pattern kmsg.ACLResourcePatternType `json:"pattern_type"`
}

func (a acl) String() string {
	return fmt.Sprintf("%v %v on %v %q (%v) for %s from %s", a.Permission, a.Operation, a.Type, a.Name, a.Pattern, a.Principal, a.Host)
}

func compareACLs(a, b acl) int {
	return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern),
		cmp.Compare(a.Permission, b.Permission), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Host, b.Host))
}

func aclCommand() *cli.Command {
	var added, listed, deleted aclFlags
	return &cli.Command{
		Name:  "acl",
		Usage: "add, list and delete the rules of who may do what",
		Subcommands: []*cli.Command{
			clientCommand(&cli.Command{Name: "add", Usage: "allow or deny operations", Flags: added.spelling()}, added.add),
			clientCommand(&cli.Command{
				Name: "list", Usage: "list the ACLs, or those that bear on some principals or resources", Flags: listed.naming(),
			}, listed.list),
			clientCommand(&cli.Command{
				Name: "delete", Usage: "delete the ACLs that add makes of the same flags",
				Flags: append(deleted.spelling(), consent(&deleted.all, "all", "delete every ACL of the principals")),
			}, deleted.delete),
		},
	}
}

func (f *aclFlags) add(c *cli.Context, cl *client) error {
	acls, err := f.spelt(c)
	if err != nil {
		return err
	}
	request := kmsg.NewPtrCreateACLsRequest()
	for _, a := range acls {
		if err := a.checkUseful(); err != nil {
			return err
		}
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Pattern,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	response, err := request.RequestWith(c.Context, cl)
	if err != nil {
		return err
	}
	added := 0
	for _, answer := range response.Results {
		if err = cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage)); answer.ErrorCode == 0 {
			added++
		}
	}
	switch {
	case err != nil && added > 0:
		return fmt.Errorf("only %d of %d ACLs were added: %w", added, len(acls), err)
	case err != nil:
		return err
	}
	return cl.print(aclList{ACLs: acls, verb: "Added"})
}

func (f *aclFlags) list(c *cli.Context, cl *client) error {
	acls, err := cl.acls(c.Context)
	if err != nil {
		return err
	}
	principals, resources := principals(c), f.resources(c)
	return cl.print(aclList{ACLs: slices.DeleteFunc(acls, func(a acl) bool {
		return len(principals) > 0 && a.Principal != everyUser && !slices.Contains(principals, a.Principal) ||
			len(resources) > 0 && !slices.ContainsFunc(resources, a.covers)
	})})
}

// acls returns all, in order.
func (cl *client) acls(ctx context.Context) ([]acl, error) {
	request := kmsg.NewPtrDescribeACLsRequest()
	request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	request.Operation, request.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	response, err := request.RequestWith(ctx, cl)
	if err != nil {
		return nil, err
	}
	acls := []acl{}
	for _, resource := range response.Resources {
		for _, a := range resource.ACLs {
			acls = append(acls, acl{a.Principal, a.Host, a.PermissionType, a.Operation,
				aclResource{resource.ResourceType, resource.ResourceName, resource.ResourcePatternType}})
		}
	}
	slices.SortFunc(acls, compareACLs)
	return acls, refused(response.ErrorCode, response.ErrorMessage)
}

func (f *aclFlags) delete(c *cli.Context, cl *client) error {
	named, filters, err := f.deletions(c)
	if err != nil {
		return err
	}
	request := kmsg.NewPtrDeleteACLsRequest()
	request.Filters = filters
	response, err := request.RequestWith(c.Context, cl)
	if err != nil {
		return err
	}
	var deleted []acl
	for _, answer := range response.Results {
		err = cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage))
		for _, a := range answer.MatchingACLs {
			if err = cmp.Or(err, refused(a.ErrorCode, a.ErrorMessage)); a.ErrorCode == 0 {
				deleted = append(deleted, acl{a.Principal, a.Host, a.PermissionType, a.Operation, aclResource{a.ResourceType, a.ResourceName, a.ResourcePatternType}})
			}
		}
	}
	switch {
	case err != nil && len(deleted) > 0:
		return fmt.Errorf("only %s could be deleted: %w", counted(len(deleted), "ACL"), err)
	case err != nil:
		return err
	case len(deleted) == 0:
		// Whoever takes a right away must not be left believing that it is gone.
		return errors.New("there is no such ACL, and nothing was deleted; \"troupe acl list\" shows those there are")
	}
	for _, a := range named {
		if !slices.Contains(deleted, a) {
			warn(c, fmt.Sprintf("there was no ACL to %v", a))
		}
	}
	slices.SortFunc(deleted, compareACLs)
	return cl.print(aclList{ACLs: deleted, verb: "Deleted"})
}

// deletions returns a filter for each ACL that the flags spell out, or with --all for each principal.
func (f *aclFlags) deletions(c *cli.Context) (named []acl, filters []kmsg.DeleteACLsRequestFilter, err error) {
	if !f.all {
		named, err = f.spelt(c)
		for _, a := range named {
			filters = append(filters, kmsg.DeleteACLsRequestFilter{
				ResourceType: a.Type, ResourceName: &a.Name, ResourcePatternType: a.Pattern,
				Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.Permission,
			})
		}
		return named, filters, err
	}
	narrowed := slices.ContainsFunc(f.spelling(), func(flag cli.Flag) bool { return flag.Names()[0] != "principal" && c.IsSet(flag.Names()[0]) })
	if narrowed || len(principals(c)) == 0 {
		return nil, nil, usagef("--all deletes every ACL of a principal; give it --principal, and no resource, operation or host")
	}
	for _, principal := range principals(c) {
		filters = append(filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
			Principal: &principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
		})
	}
	return nil, filters, nil
}

type aclList struct {
	ACLs []acl `json:"acls"`
	// verb is empty if nothing was changed.
	verb string
}

func (l aclList) describe(p *page) {
	switch {
	case len(l.ACLs) == 0:
		p.line("There are no ACLs to show; \"troupe acl add\" makes some.")
		return
	case l.verb != "":
		p.line("%s %s.", l.verb, counted(len(l.ACLs), "ACL"))
		p.gap()
	}
	p.row("PRINCIPAL", "HOST", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN")
	for _, a := range l.ACLs {
		p.row(a.Principal, a.Host, a.Permission, a.Operation, a.Type, a.Name, a.Pattern)
	}
}
