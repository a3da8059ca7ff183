package main

import (
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"
)

// scramIterations is Kafka's default. A broker repeats them for every login by PLAIN.
const scramIterations = 4096

// scramKind is a mechanism for which a user has a credential.
type scramKind struct {
	mechanism
	// code is its number in Kafka's requests.
	code int8
	hash func() hash.Hash
}

var scramKinds = []scramKind{{scramSHA256, 1, sha256.New}, {scramSHA512, 2, sha512.New}}

func userCommand() *cli.Command {
	return &cli.Command{
		Name:  "user",
		Usage: "create, list, alter and delete the users who log in with SASL",
		Subcommands: []*cli.Command{
			passwordCommand("create", "create a user", createUser),
			clientCommand(&cli.Command{Name: "list", Usage: "list the users"}, listUsers),
			passwordCommand("alter", "change a user's password", alterUser),
			clientCommand(&cli.Command{Name: "delete", ArgsUsage: "NAME", Usage: "delete a user, but not the ACLs that name them"}, deleteUser),
		},
	}
}

// passwordCommand sets a user's password, if check agrees that the user should or should not exist.
func passwordCommand(name, usage string, check func(name string, exists bool) (verb string, err error)) *cli.Command {
	var path string
	command := clientCommand(&cli.Command{
		Name: name, ArgsUsage: "NAME", Usage: usage,
		Flags: []cli.Flag{option(&path, "new-password-file", "", someText, "read the new password from `FILE` (default: standard input, or a prompt)")},
	}, func(c *cli.Context, cl *client) error {
		name := c.Args().First()
		kinds, err := cl.credentials(c.Context, name)
		if err != nil {
			return err
		}
		verb, err := check(name, len(kinds) > 0)
		if err != nil {
			return err
		}
		password, err := newPassword(c, name, path)
		if err != nil {
			return err
		}
		if err := cl.setPassword(c.Context, name, password); err != nil {
			return err
		}
		return cl.print(changedUser{Name: name, verb: verb})
	})
	command.Before = func(c *cli.Context) error {
		// countArguments would repeat what may be the password.
		if c.NArg() > 1 {
			return usagef("%q takes only the user's name; give the password on standard input, or in a --new-password-file", c.Command.HelpName)
		}
		return countArguments(c)
	}
	return command
}

func createUser(name string, exists bool) (verb string, err error) {
	if exists {
		return "", fmt.Errorf("there is already a user %q; \"troupe user alter\" changes a password", name)
	}
	return "Created", nil
}

func alterUser(name string, exists bool) (verb string, err error) {
	if !exists {
		return "", noSuchUser(name)
	}
	return "Changed the password of", nil
}

func noSuchUser(name string) error {
	return fmt.Errorf("there is no user %q; \"troupe user list\" shows those there are, and \"troupe user create\" makes one", name)
}

func newPassword(c *cli.Context, name, path string) (string, error) {
	switch {
	case path != "" && path != "-":
		return readPasswordFile(path)
	case !isTerminal(c.App.Reader):
		return readPassword(c.App.Reader, "standard input")
	}
	password, err := askPassword(c, fmt.Sprintf("New password for %s: ", name))
	if err != nil {
		return "", err
	}
	again, err := askPassword(c, "The same again: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ, and nothing was changed")
	}
	return password, err
}

// setPassword stores a credential for every mechanism, so that any client can log in and no old
// password is left working. The password itself is not sent.
func (cl *client) setPassword(ctx context.Context, name, password string) error {
	return cl.alterCredentials(ctx, name, scramKinds, "troupe user alter", func(request *kmsg.AlterUserSCRAMCredentialsRequest, kind scramKind) error {
		salt := []byte(rand.Text())
		salted, err := pbkdf2.Key(kind.hash, password, salt, scramIterations, kind.hash().Size())
		request.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: name, Mechanism: kind.code, Iterations: scramIterations, Salt: salt, SaltedPassword: salted},
		}
		return err
	})
}

func deleteUser(c *cli.Context, cl *client) error {
	name := c.Args().First()
	kinds, err := cl.credentials(c.Context, name)
	if err != nil {
		return err
	}
	if len(kinds) == 0 {
		return noSuchUser(name)
	}
	err = cl.alterCredentials(c.Context, name, kinds, "troupe user delete", func(request *kmsg.AlterUserSCRAMCredentialsRequest, kind scramKind) error {
		request.Deletions = []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: name, Mechanism: kind.code}}
		return nil
	})
	if err != nil {
		return err
	}
	if name == cl.security.user {
		warn(c, fmt.Sprintf(`you logged in as %q, and cannot again; if that locks you out, see "A lost password" in docs/security.md`, name))
	}
	return cl.print(changedUser{Name: name, verb: "Deleted"})
}

// alterCredentials makes a request for each kind, since Kafka refuses one that names a user twice.
func (cl *client) alterCredentials(ctx context.Context, name string, kinds []scramKind, finisher string,
	fill func(*kmsg.AlterUserSCRAMCredentialsRequest, scramKind) error,
) error {
	for i, kind := range kinds {
		request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
		err := fill(request, kind)
		if err == nil {
			err = cl.alterCredential(ctx, request)
		}
		switch {
		case err != nil && i > 0:
			return fmt.Errorf("user %q was changed for %s, but perhaps not for %s, so run %q: %w", name, kinds[0].mechanism, kind.mechanism, finisher, err)
		case err != nil:
			return fmt.Errorf("user %q: %w", name, err)
		}
	}
	return nil
}

func (cl *client) alterCredential(ctx context.Context, request *kmsg.AlterUserSCRAMCredentialsRequest) error {
	response, err := request.RequestWith(ctx, cl)
	if err != nil {
		return err
	}
	answer, err := only(response.Results)
	return cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage))
}

// credentials returns none if there is no such user.
func (cl *client) credentials(ctx context.Context, name string) ([]scramKind, error) {
	if name == "" {
		return nil, usagef("the user's name is empty; give one")
	}
	users, err := cl.users(ctx, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	return users[name], err
}

// users returns the credentials of the named users, or of all when none is named.
func (cl *client) users(ctx context.Context, named ...kmsg.DescribeUserSCRAMCredentialsRequestUser) (map[string][]scramKind, error) {
	request := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
	request.Users = named
	response, err := request.RequestWith(ctx, cl)
	if err != nil {
		return nil, err
	}
	users := map[string][]scramKind{}
	for _, answer := range response.Results {
		if answer.ErrorCode != kerr.ResourceNotFound.Code {
			err = cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage))
		}
		for _, kind := range scramKinds {
			if slices.ContainsFunc(answer.CredentialInfos, func(held kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo) bool {
				return held.Mechanism == kind.code
			}) {
				users[answer.User] = append(users[answer.User], kind)
			}
		}
	}
	return users, cmp.Or(refused(response.ErrorCode, response.ErrorMessage), err)
}

func listUsers(c *cli.Context, cl *client) error {
	users, err := cl.users(c.Context)
	if err != nil {
		return err
	}
	list := userList{Users: []userSummary{}}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		user := userSummary{Name: name}
		for _, kind := range users[name] {
			user.Mechanisms = append(user.Mechanisms, string(kind.mechanism))
		}
		list.Users = append(list.Users, user)
	}
	return cl.print(list)
}

type userSummary struct {
	Name       string   `json:"name"`
	Mechanisms []string `json:"mechanisms"`
}

type userList struct {
	Users []userSummary `json:"users"`
}

func (l userList) describe(p *page) {
	if len(l.Users) == 0 {
		p.line("There are no users; \"troupe user create\" makes one.")
		return
	}
	p.row("USER", "MECHANISMS")
	for _, user := range l.Users {
		p.row(user.Name, strings.Join(user.Mechanisms, ","))
	}
}

type changedUser struct {
	Name string `json:"name"`
	verb string
}

func (u changedUser) describe(p *page) { p.line("%s user %s.", u.verb, u.Name) }
