package controller

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// AlterUser changes a user's credentials. A user exists for as long as it has one.
type AlterUser struct {
	Name string              `cbor:"1,keyasint"`
	Put  []access.Credential `cbor:"2,keyasint,omitempty"`
	// Remove may name a credential that is gone already.
	Remove []access.Mechanism `cbor:"3,keyasint,omitempty"`
	// OnlyIfFirst makes it do nothing, with no error, in a cluster that has a user.
	OnlyIfFirst bool `cbor:"4,keyasint,omitempty"`
	// DecoyKey is drawn by the caller. The cluster keeps the first that it is given.
	DecoyKey access.DecoyKey `cbor:"5,keyasint"`
	// By is who asked, for the log. It is empty for a broker.
	By access.Principal `cbor:"6,keyasint,omitempty"`
}

// FirstUser returns the command that creates a user, for every mechanism, if the cluster has none.
func FirstUser(name, password string) (Command, error) {
	credentials, err := access.DeriveCredentials(password)
	if err := cmp.Or(access.ValidateUserName(name), err); err != nil {
		return Command{}, err
	}
	return Command{AlterUser: &AlterUser{Name: name, Put: credentials, OnlyIfFirst: true, DecoyKey: access.NewDecoyKey()}}, nil
}

// AlterACLs makes all of its edits or none, so that an allowance is never in force without the
// denial that came with it.
type AlterACLs struct {
	Edits []access.ACLEdit `cbor:"1,keyasint"`
	By    access.Principal `cbor:"2,keyasint,omitempty"`
}

// AlterQuota sets some of an entity's rates. Unlimited removes one.
type AlterQuota struct {
	Entity       access.Entity               `cbor:"1,keyasint"`
	Rates        map[access.Flow]access.Rate `cbor:"2,keyasint"`
	ValidateOnly bool                        `cbor:"3,keyasint,omitempty"`
	By           access.Principal            `cbor:"4,keyasint,omitempty"`
}

func askedBy(principal access.Principal) string { return fmt.Sprint(principal, " asked for it") }

func (r *round) alterUser(command *AlterUser) error {
	if err := access.ValidateUserName(command.Name); err != nil || command.OnlyIfFirst && r.draft.Users.Len() > 0 {
		return err
	}
	was := r.draft.Users.Named(command.Name)
	user := was
	for _, mechanism := range command.Remove {
		user = user.Without(mechanism)
	}
	for _, credential := range command.Put {
		user = user.With(credential)
	}
	if slices.EqualFunc(user.Credentials, was.Credentials, func(a, b access.Credential) bool { return reflect.DeepEqual(a, b) }) {
		return nil
	}
	cause, state := askedBy(command.By), fmt.Sprint("now has ", user.Credentials)
	if command.OnlyIfFirst {
		cause = "the cluster had no user, and a broker was started with a first one"
	}
	if len(user.Credentials) == 0 {
		state = "is deleted"
	}
	r.decide(slog.LevelInfo, "user", nil, cause, "%.256q %s", user.Name, state)
	r.draft.ChangeAccess(catalog.AccessChange{Users: []access.User{user}, DecoyKey: command.DecoyKey})
	return nil
}

func (r *round) alterACLs(command *AlterACLs) error {
	for _, edit := range command.Edits {
		if err := edit.Validate(); err != nil {
			return err
		}
	}
	for _, edit := range command.Edits {
		switch cause := askedBy(command.By); {
		case edit.Deleted != r.draft.ACLs.Has(edit.ACL):
			continue
		case edit.Deleted:
			r.decide(slog.LevelInfo, "acl", nil, cause, "deleted: %v", edit.ACL)
		case !edit.NamesAddresses():
			r.decide(slog.LevelWarn, "acl", nil, cause, "created, but it will match no client, since its host is not an address: %v", edit.ACL)
		default:
			r.decide(slog.LevelInfo, "acl", nil, cause, "created: %v", edit.ACL)
		}
		r.draft.ChangeAccess(catalog.AccessChange{ACLs: []access.ACLEdit{edit}})
	}
	return nil
}

func (r *round) alterQuota(command *AlterQuota) error {
	if err := command.Entity.Validate(); err != nil {
		return err
	}
	was := r.draft.Quotas.Of(command.Entity)
	rates := was
	for _, flow := range slices.Sorted(maps.Keys(command.Rates)) {
		if flow < 0 || int(flow) >= len(rates) {
			return refusal.New(kerr.UnsupportedVersion, "the controller, %v, runs a release that lacks this quota", r.self)
		}
		rates[flow] = command.Rates[flow]
	}
	if rates != was && !command.ValidateOnly {
		r.decide(slog.LevelInfo, "quota", nil, askedBy(command.By), "%v now has %v", command.Entity, rates)
		r.draft.ChangeAccess(catalog.AccessChange{Quotas: []access.Quota{{Entity: command.Entity, Rates: rates}}})
	}
	return nil
}
