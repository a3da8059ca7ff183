package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/catalog"
)

// firstUserCommand returns nil if no first user is asked for.
func (o *ProcessOptions) firstUserCommand() (*controller.Command, error) {
	switch {
	case o.FirstUser == "" && o.FirstPassword == "":
		return nil, nil
	case o.FirstUser == "" || o.FirstPassword == "":
		return nil, errors.New("the first user needs a name and a password; give both --first-user and --first-password-file")
	}
	command, err := controller.FirstUser(o.FirstUser, o.FirstPassword)
	if err != nil {
		return nil, fmt.Errorf("--first-user: %w", err)
	}
	return &command, nil
}

// createFirstUser returns once this broker knows of a user, or has warned that nobody can log in.
// Every broker may be given the command: the controller heeds only the first.
func (b *Broker) createFirstUser(ctx context.Context, command *controller.Command) error {
	if b.Catalog().Current().Users.Len() > 0 {
		return nil
	}
	if command == nil {
		usesSASL := func(e catalog.Endpoint) bool { return b.shared.Settings.Listener(e.Listener).Protocol.UsesSASL() }
		if slices.ContainsFunc(endpointsOf(b.listeners), usesSASL) {
			b.logger.Warn("the cluster has no user, so nobody can log in by SASL; give --first-user and --first-password-file, " +
				"or run troupe user create through another listener")
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, createPatience)
	defer cancel()
	outcome := b.core.Controller.Do(ctx, *command)[0]
	if outcome.Err != nil {
		return fmt.Errorf("cannot create the first user: %w", cmp.Or(context.Cause(ctx), outcome.Err))
	}
	_, err := b.Catalog().Await(ctx, func(known *catalog.Catalog) bool { return known.Version >= outcome.Version })
	return err
}
