package controller

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	// resendInterval is how long a command waits for an answer from one controller.
	resendInterval = time.Second
	// searchInterval is the same for a newcomer, who must try every peer.
	searchInterval = 50 * time.Millisecond
)

// submission is a command from this broker, until it has an outcome.
type submission struct {
	command  Command
	deadline time.Time
	// done is called once, and must not block.
	done func(Outcome)

	sentTo catalog.BrokerID
	sentAt time.Time
}

func (s *submission) finish(outcome Outcome) {
	if done := s.done; done != nil {
		s.done = nil
		done(outcome)
	}
}

// Refuse implements actors.Request.
func (s *submission) Refuse() {
	s.finish(Outcome{Err: refusal.New(kerr.NotController, "this broker's link to the controller is stopped or restarting")})
}

var errNoAnswer = refusal.New(kerr.RequestTimedOut, "no controller answered in time; a majority of the metadata voters must be running")

// client follows this broker's commands from one controller to the next.
type client struct {
	pending map[requestID]*submission
	lastID  requestID
	// send with NoBroker means to every peer.
	send func(to catalog.BrokerID, id requestID, command Command)
}

func newClient(firstID requestID, send func(catalog.BrokerID, requestID, Command)) *client {
	return &client{pending: map[requestID]*submission{}, lastID: firstID, send: send}
}

func (c *client) submit(s *submission, controller catalog.BrokerID, now time.Time) {
	c.lastID++
	c.pending[c.lastID] = s
	c.try(c.lastID, controller, now)
}

// retry ends the commands that are out of time, and sends others again, in
// their order, if the controller has changed or has been slow.
func (c *client) retry(controller catalog.BrokerID, now time.Time) {
	for _, id := range slices.Sorted(maps.Keys(c.pending)) {
		if s := c.pending[id]; now.After(s.deadline) {
			delete(c.pending, id)
			s.finish(Outcome{Err: errNoAnswer})
		} else {
			c.try(id, controller, now)
		}
	}
}

func (c *client) try(id requestID, controller catalog.BrokerID, now time.Time) {
	s, interval := c.pending[id], resendInterval
	if controller == catalog.NoBroker {
		// A new member hears from the controller only once it has registered.
		if interval = searchInterval; s.command.Register == nil {
			return
		}
	}
	if s.sentTo != controller || now.Sub(s.sentAt) >= interval {
		s.sentTo, s.sentAt = controller, now
		c.send(controller, id, s.command)
	}
}

func (c *client) answered(answer *reply) {
	if s := c.pending[answer.ID]; s != nil {
		delete(c.pending, answer.ID)
		outcome := answer.Outcome
		outcome.Err = refusal.From(answer.Code, answer.Message)
		s.finish(outcome)
	}
}

func (c *client) close() {
	for _, id := range slices.Sorted(maps.Keys(c.pending)) {
		c.pending[id].Refuse()
	}
}
