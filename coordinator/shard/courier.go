package shard

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

var errNoReply = refusal.New(kerr.CoordinatorNotAvailable, "the request or its reply was lost on the bus")

// Courier carries one kind of Kafka request across the bus, to this broker or to
// another, and its response back. It is safe for concurrent use.
type Courier[Q kmsg.Request, A kmsg.Response] struct {
	CourierOptions[Q, A]

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]*awaited[Q, A]
}

// CourierOptions describe a kind of request.
type CourierOptions[Q kmsg.Request, A kmsg.Response] struct {
	Node bus.Endpoint
	Host actors.Host
	// Kind names the request on the bus, and with "-reply" its response.
	Kind string
	Key  kmsg.Key
	// Patience is how long a response is waited for.
	Patience  time.Duration
	Summarize func(Q) bus.Summary
	// Serve must not block. It may be given a request twice.
	Serve func(client Client, request Q, reply func(A, error))
}

type awaited[Q, A any] struct {
	request   Q
	reply     func(A, error)
	stopTimer func() bool
}

// parcel has a request or a response, in Kafka's encoding, as its body.
type parcel struct {
	ID      uint64 `cbor:"1,keyasint"`
	Version int16  `cbor:"2,keyasint,omitempty"`
	// ClientID is bytes because a client need not send UTF-8, which CBOR's text must be.
	ClientID   []byte           `cbor:"3,keyasint,omitempty"`
	ClientHost string           `cbor:"4,keyasint,omitempty"`
	Principal  access.Principal `cbor:"7,keyasint,omitempty"`
	// Code and Message take the place of a response.
	Code    int16  `cbor:"5,keyasint,omitempty"`
	Message string `cbor:"6,keyasint,omitempty"`

	kind      string
	summarize func() bus.Summary
}

func (p *parcel) Kind() string { return p.kind }

func (p *parcel) Summary() bus.Summary { return p.summarize() }

// NewCourier takes its messages from a node that has not yet started.
func NewCourier[Q kmsg.Request, A kmsg.Response](options CourierOptions[Q, A]) *Courier[Q, A] {
	// Ids start at random, so that a reply to the broker's last run matches none.
	c := &Courier[Q, A]{CourierOptions: options, lastID: options.Host.Random() >> 1, waiting: map[uint64]*awaited[Q, A]{}}
	bus.HandleKind(c.Node, c.Kind, c.serve)
	bus.HandleKind(c.Node, c.Kind+"-reply", c.receive)
	return c
}

// Ask never blocks. It calls reply once, on any goroutine.
func (c *Courier[Q, A]) Ask(to catalog.BrokerID, client Client, request Q, reply func(A, error)) {
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.waiting[id] = &awaited[Q, A]{request, reply, c.Host.AfterFunc(c.Patience, func() {
		if call := c.claim(id); call != nil {
			var nothing A
			call.reply(nothing, errNoReply)
		}
	})}
	c.mu.Unlock()
	c.Node.SendBytes(to, "", &parcel{
		ID: id, Version: request.GetVersion(), ClientID: []byte(client.ID), ClientHost: client.Host, Principal: client.Principal,
		kind: c.Kind, summarize: func() bus.Summary { return c.Summarize(request) },
	}, request.AppendTo(nil))
}

func (c *Courier[Q, A]) claim(id uint64) *awaited[Q, A] {
	c.mu.Lock()
	defer c.mu.Unlock()
	call := c.waiting[id]
	if call != nil {
		delete(c.waiting, id)
		call.stopTimer()
	}
	return call
}

func (c *Courier[Q, A]) serve(asked *parcel, delivery *bus.Delivery) {
	request, from := c.Key.Request().(Q), delivery.From
	reply := func(response A, err error) {
		answer := &parcel{ID: asked.ID, kind: c.Kind + "-reply", summarize: func() bus.Summary {
			summary := c.Summarize(request)
			summary.Detail = "ok"
			if code, _ := refusal.Of(err); code != 0 {
				summary.Detail, summary.Heartbeat = "error="+kerr.TypedErrorForCode(code).Message, false
			}
			return summary
		}}
		var body []byte
		if answer.Code, answer.Message = refusal.Of(err); err == nil {
			response.SetVersion(asked.Version)
			body = response.AppendTo(nil)
		}
		c.Node.SendBytes(from, "", answer, body)
	}
	request.SetVersion(asked.Version)
	if err := request.ReadFrom(delivery.Body); err != nil {
		var nothing A
		reply(nothing, refusal.New(kerr.InvalidRequest, "the request cannot be read: %v", err))
		return
	}
	c.Serve(Client{ID: string(asked.ClientID), Host: asked.ClientHost, Principal: asked.Principal}, request, reply)
}

func (c *Courier[Q, A]) receive(answer *parcel, delivery *bus.Delivery) {
	call := c.claim(answer.ID)
	if call == nil {
		return
	}
	response, err := call.request.ResponseKind().(A), refusal.From(answer.Code, answer.Message)
	if err == nil {
		err = response.ReadFrom(delivery.Body)
	}
	call.reply(response, err)
}
