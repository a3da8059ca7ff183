package gateway

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/refusal"
)

var (
	errCoordinatorSlow = refusal.New(kerr.CoordinatorNotAvailable, "the coordinator did not answer within offsets.commit.timeout.ms")
	errEmptyGroupID    = refusal.New(kerr.InvalidGroupID, "the group id is empty")
	errLongGroupID     = refusal.New(kerr.InvalidGroupID, "a group id has at most %d bytes", math.MaxInt16)
	errLongString      = refusal.New(kerr.InvalidRequest, "a string has at most %d bytes", math.MaxInt16)
)

// consultation is a request that coordinators answer.
type consultation struct {
	*gathering
	groups *group.Service
	client shard.Client
}

func newConsultation(c *connection, r *request, response kmsg.Response) consultation {
	options := &c.gateway.options
	return consultation{
		gathering: newGathering(c, response, options.Settings.Groups.CommitTimeout), groups: options.Groups,
		client: c.clientOf(r),
	}
}

func (c *connection) clientOf(r *request) shard.Client {
	return shard.Client{ID: r.clientID, Host: "/" + c.host}
}

// atBarrier is for a request that waits for other members. The group bounds that
// wait, so the deadline is only for a group that never answers. The request gives
// up its share of the budget, or those it waits for might never be read.
func (c consultation) atBarrier(r *request, wait time.Duration) {
	c.deadline = c.deadline.Add(max(wait, c.connection.gateway.options.Settings.Groups.Classic.MaxSessionTimeout))
	r.release()
}

// begin ends the asking.
func (c consultation) begin() task {
	c.start()
	return c.gathering
}

// await returns the reply to give a coordinator. It calls fill at once with a
// timeout, and again with the answer if that comes in time.
func await[Out any](c consultation, fill func(Out, error)) func(Out, error) {
	var nothing Out
	fill(nothing, errCoordinatorSlow)
	c.expect()
	return func(result Out, err error) { c.record(func() { fill(result, err) }) }
}

// consult sends a group a call, unless the request is already refused.
func consult[In, Out any](c consultation, id string, in In, refused error, fill func(Out, error)) {
	call := &group.Call[In, Out]{Group: id, Client: c.client, In: in}
	call.Reply = await(c, fill)
	switch {
	case refused != nil:
		call.Fail(refused)
	case len(id) > math.MaxInt16:
		call.Fail(errLongGroupID)
	default:
		c.groups.Send(call)
	}
}

// checkGroup is checkNames, for a client that must be allowed an operation on the group.
func (c *connection) checkGroup(operation access.Operation, id string, others ...*string) error {
	return cmp.Or(c.authorize(operation, access.Group(id)), checkNames(id, others...))
}

// checkNames refuses what a member may not call its group or itself. The compact
// encoding can carry a longer string than records and older versions can.
func checkNames(groupID string, others ...*string) error {
	switch {
	case groupID == "":
		return errEmptyGroupID
	case len(groupID) > math.MaxInt16:
		return errLongGroupID
	case slices.ContainsFunc(others, func(text *string) bool { return len(orEmpty(text)) > math.MaxInt16 }):
		return errLongString
	}
	return nil
}

// adopt copies a coordinator's response into one of the request's version.
func adopt[R any, P interface {
	*R
	kmsg.Response
}](response, answer P) {
	version := response.GetVersion()
	*response = *answer
	response.SetVersion(version)
}

// onceCreated starts a task when a coordinator's topic is there, or has had a
// moment to be created.
func (c *connection) onceCreated(topic string, start func() task) task {
	if c.gateway.options.Catalog.Current().TopicNamed(topic) != nil {
		return start()
	}
	return &sequel{next: start, task: c.startErrand(autoCreatePatience, func(ctx context.Context) kmsg.Response {
		c.gateway.autoCreate(ctx, []string{topic})
		return nil
	})}
}

// sequel is a task that gives way to another when it is done.
type sequel struct {
	task
	next func() task
}

func (s *sequel) advance(now time.Time) (bool, time.Time) {
	done, deadline := s.task.advance(now)
	if !done || s.next == nil {
		return done, deadline
	}
	s.task, s.next = s.next(), nil
	return s.task.advance(now)
}
