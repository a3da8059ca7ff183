package gateway

// DescribeUserScramCredentials and AlterUserScramCredentials, version 0.

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/refusal"
)

var (
	errUnknownUser       = refusal.New(kerr.ResourceNotFound, "there is no such user")
	errUnknownCredential = refusal.New(kerr.ResourceNotFound, "the user has no credential for this mechanism")
	errUserRepeated      = refusal.New(kerr.DuplicateResource, "the request names this user more than once; send one request for each mechanism")
)

func startDescribeUsers(c *connection, r *request, message *kmsg.DescribeUserSCRAMCredentialsRequest) task {
	response := message.ResponseKind().(*kmsg.DescribeUserSCRAMCredentialsResponse)
	if response.ErrorCode, response.ErrorMessage = explain(c.authorize(access.Describe, access.Cluster)); response.ErrorCode != 0 {
		for range message.Users {
			response.Results = append(response.Results,
				kmsg.DescribeUserSCRAMCredentialsResponseResult{ErrorCode: response.ErrorCode, ErrorMessage: response.ErrorMessage})
		}
		return answered{response}
	}
	users := c.gateway.options.Catalog.Current().Users
	return c.describe(r, users.Len()*entryCost, func() kmsg.Response {
		if len(message.Users) == 0 {
			for user := range users.All() {
				response.Results = append(response.Results, describeUser(user, false))
			}
		}
		name := func(user kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return user.Name }
		twice := repeated(message.Users, name)
		for _, wanted := range distinct(message.Users, name) {
			response.Results = append(response.Results, describeUser(users.Named(wanted.Name), twice[wanted.Name]))
		}
		return response
	})
}

func describeUser(user access.User, namedTwice bool) kmsg.DescribeUserSCRAMCredentialsResponseResult {
	result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user.Name}
	switch {
	case namedTwice:
		result.ErrorCode, result.ErrorMessage = explain(errUserRepeated)
	case len(user.Credentials) == 0:
		result.ErrorCode, result.ErrorMessage = explain(errUnknownUser)
	default:
		for _, credential := range user.Credentials {
			result.CredentialInfos = append(result.CredentialInfos,
				kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(credential.Mechanism), Iterations: credential.Iterations})
		}
	}
	return result
}

// userEdit is one deletion or upsertion of the request.
type userEdit struct {
	controller.AlterUser
	err error
}

func startAlterUsers(c *connection, _ *request, message *kmsg.AlterUserSCRAMCredentialsRequest) task {
	// The salted passwords lie in the frame, which is used again once this returns.
	refused := c.authorize(access.Alter, access.Cluster)
	edits := userEditsOf(message, refused)
	response := message.ResponseKind().(*kmsg.AlterUserSCRAMCredentialsResponse)
	return c.startErrand(controllerPatience, func(ctx context.Context) kmsg.Response {
		if refused == nil {
			c.editUsers(ctx, edits)
		}
		for _, edit := range edits {
			result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: edit.Name}
			result.ErrorCode, result.ErrorMessage = explain(edit.err)
			response.Results = append(response.Results, result)
		}
		return response
	})
}

// userEditsOf returns one for each user.
func userEditsOf(message *kmsg.AlterUserSCRAMCredentialsRequest, refused error) (edits []*userEdit) {
	for _, wanted := range message.Deletions {
		mechanism := access.Mechanism(wanted.Mechanism)
		edits = append(edits, &userEdit{controller.AlterUser{Name: wanted.Name, Remove: []access.Mechanism{mechanism}}, mechanism.Validate()})
	}
	for _, wanted := range message.Upsertions {
		edit := &userEdit{AlterUser: controller.AlterUser{Name: wanted.Name, Put: make([]access.Credential, 1)}}
		if edits = append(edits, edit); refused == nil {
			edit.Put[0], edit.err = access.NewCredential(access.Mechanism(wanted.Mechanism), wanted.Iterations, wanted.Salt, wanted.SaltedPassword)
		}
	}
	name := func(edit *userEdit) string { return edit.Name }
	twice := repeated(edits, name)
	edits = distinct(edits, name)
	for _, edit := range edits {
		if edit.err = cmp.Or(refused, access.ValidateUserName(edit.Name), edit.err); edit.err == nil && twice[edit.Name] {
			edit.err = errUserRepeated
		}
	}
	return edits
}

// editUsers looks here for what is to be deleted, since the controller must let a command be repeated.
func (c *connection) editUsers(ctx context.Context, edits []*userEdit) {
	g := c.gateway
	behind := g.catchUp(ctx)
	users := g.options.Catalog.Current().Users
	var commands []controller.Command
	var sent []*userEdit
	for _, edit := range edits {
		edit.err = cmp.Or(edit.err, behind)
		for _, mechanism := range edit.Remove {
			if _, found := users.Named(edit.Name).Credential(mechanism); !found {
				edit.err = cmp.Or(edit.err, errUnknownCredential)
			}
		}
		if edit.err == nil {
			edit.By, edit.DecoyKey = c.client.Principal, access.NewDecoyKey()
			commands, sent = append(commands, controller.Command{AlterUser: &edit.AlterUser}), append(sent, edit)
		}
	}
	for i, outcome := range g.command(ctx, commands) {
		sent[i].err = outcome.Err
	}
}
