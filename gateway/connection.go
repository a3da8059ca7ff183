package gateway

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/gateway/internal/admission"
	"github.com/troupe/troupe/gateway/internal/fetchsession"
	"github.com/troupe/troupe/gateway/internal/sasl"
	"github.com/troupe/troupe/gateway/internal/sealing"
	"github.com/troupe/troupe/partitions/access"
)

// connection is the actor for one client's socket. It starts each request as the
// reader admits it, and replies in the same order.
//
// It never blocks. The reader has a goroutine, and so has a write that the socket
// does not take at once, and a request that waits for the controller. Since
// replies leave in order, only the oldest request's deadline needs a timer.
type connection struct {
	gateway  *Gateway
	id       uint64
	socket   net.Conn
	listener *Listener
	host     string
	raw      syscall.RawConn // nil if the socket has no descriptor
	window   *admission.Window
	// unstarted holds a token for each request that is being read, or is in the mailbox.
	unstarted chan struct{}
	fetcher   fetchsession.Client

	// tls and session are nil on a listener that does not use them.
	tls     *sealing.Stream
	session *sasl.Session
	// client is who the ACLs and quotas take the client for. It is settled before any request that they bear on.
	client access.Client
	// certifiedAs belongs to the reader's goroutine, which must not read client.
	certifiedAs access.Principal
	// fetchThrottled means that the last fetch was told to wait.
	fetchThrottled bool

	actor *actors.Context
	self  *actors.Ref
	// ctx ends with the actor, and with it all that runs on its behalf.
	ctx    context.Context
	cancel context.CancelFunc
	// waiting ends sooner, with the socket.
	waiting     context.Context
	stopWaiting context.CancelFunc

	// pending holds the requests that are started and not answered, oldest first.
	pending []*request
	// ready gathers replies. While writing is set, a goroutine owns sending.
	ready, sending output
	writing        bool
	// unread is the memory of both, of which sendingBytes is the second's.
	unread       admission.Item
	sendingBytes int

	// closing means that no further request starts, and muted that no further
	// reply is made. Even so the actor stays until its requests end, or a client
	// could escape the budget by hanging up.
	closing, muted bool
	// served means that some request other than ApiVersions has been answered.
	served bool
	// active is when a request last arrived, or a reply last left.
	active  time.Time
	alarm   *actors.Timer
	alarmAt time.Time
}

// What a connection receives, beside a *request.
type (
	// nudge says that a task may have made progress.
	nudge struct{}
	alarm struct{}
	// readEnded is the reader's last word.
	readEnded struct{ cause error }
	// evicted closes the connection without waiting for the client.
	evicted    struct{ cause error }
	writeEnded struct{ err error }
	// panicked carries a bug from one of the connection's goroutines to its supervisor.
	panicked struct{ cause error }
)

// maxUnstarted keeps a client whose batches are slow to check from filling the
// budget with those that come next.
const maxUnstarted = 6

// yieldingFrame is the size past which the reader lets others run before it reads on, so
// that a frame is usually stored, and its memory free, by the time that the next needs some.
const yieldingFrame = 256 << 10

func newConnection(g *Gateway, id uint64, client accepted) *connection {
	c := &connection{gateway: g, id: id, socket: client.socket, listener: client.listener, host: client.host, window: admission.NewWindow(), active: time.Now()}
	c.unstarted = make(chan struct{}, maxUnstarted)
	c.client = access.NewClient(access.Anonymous, c.host)
	if c.listener.tls != nil {
		c.tls = sealing.NewStream(c.socket, c.listener.tls)
	}
	if c.listener.security.Protocol.UsesSASL() {
		c.session = sasl.NewSession(&c.listener.security)
	}
	c.unread.Evict = func() { c.self.Send(evicted{errUnread}) }
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.waiting, c.stopWaiting = context.WithCancel(c.ctx)
	return c
}

func (c *connection) Start(ctx *actors.Context) (err error) {
	c.actor, c.self = ctx, ctx.Self()
	if socket, ok := c.socket.(syscall.Conn); ok {
		if c.raw, err = socket.SyscallConn(); err != nil {
			return err
		}
		limitUnsent(c.raw)
	}
	c.background(c.read)
	c.advance(c.active)
	return nil
}

func (c *connection) Stop(error) {
	c.cancel()
	c.alarm.Stop()
	if !c.served && c.gateway.accepting.Err() != nil {
		reset(c.socket)
	}
	c.closeSocket()
	for _, r := range c.pending {
		r.release()
		if poll, ok := r.task.(*fetch); ok {
			poll.end()
		}
	}
	c.gateway.memory.replies.Hold(&c.unread, 0)
	c.gateway.fetchSessions.Leave(&c.fetcher)
	c.gateway.door.Leave(c.host)
}

func (c *connection) Receive(message any) error {
	now := time.Now()
	switch message := message.(type) {
	case *request:
		c.active = now
		c.begin(message)
		<-c.unstarted
	case certified:
		c.client.Principal = message.principal
	case alarm:
		c.alarm = nil
	case readEnded:
		c.close(message.cause)
	case evicted:
		c.abort(message.cause)
	case writeEnded:
		c.active, c.writing, c.sendingBytes = now, false, 0
		c.gateway.memory.replies.Hold(&c.unread, 0)
		c.window.Leave(c.sending.load)
		c.sending.reset()
		if message.err != nil {
			c.abort(message.err)
		}
	case panicked:
		return message.cause
	}
	c.advance(now)
	return nil
}

// background runs work on a goroutine that Gateway.Close waits for.
func (c *connection) background(work func()) {
	c.gateway.goroutines.Go(func() {
		defer func() {
			if reason := recover(); reason != nil {
				c.gateway.options.Logger.Error("actor panicked", "actor", c.self.Name(), "cause", reason, "stack", string(debug.Stack()))
				c.self.Send(panicked{fmt.Errorf("panic: %v", reason)})
			}
		}()
		work()
	})
}

// read runs in the background.
func (c *connection) read() {
	source, err := c.open()
	if err != nil {
		c.self.Send(readEnded{err})
		return
	}
	frames := reader{
		in: bufio.NewReaderSize(source, readAhead), setDeadline: c.socket.SetReadDeadline, apis: c.gateway.apis,
		maxFrame: c.gateway.options.Settings.SocketRequestMaxBytes, window: c.window, memory: c.gateway.memory,
		protocol: c.listener.security.Protocol, session: c.session, debt: c.producerDebt,
	}
	for {
		select {
		case c.unstarted <- struct{}{}:
		case <-c.ctx.Done():
			return
		}
		r, err := frames.next(c.waiting)
		if err != nil {
			c.self.Send(readEnded{err})
			return
		}
		large := r.size > yieldingFrame
		if c.self.Send(r); large {
			runtime.Gosched()
		}
	}
}

// open returns what requests are read from. It leaves a deadline for a client that has yet to log in.
func (c *connection) open() (io.Reader, error) {
	// A deadline fails only on a closed socket, and then so does the next read.
	deadline := time.Now().Add(loginPatience)
	if c.session != nil {
		defer func() { _ = c.socket.SetReadDeadline(deadline) }()
	}
	if c.tls == nil {
		return c.socket, nil
	}
	_ = c.socket.SetDeadline(deadline)
	err := c.secure()
	if _ = c.socket.SetDeadline(time.Time{}); isLoginFailure(err) {
		c.delayRefusal(time.Now()) // This also lets the client read TLS's alert before the socket is reset.
	}
	return c.tls, err
}

func (c *connection) listenerName() string { return c.listener.Advertised.Listener }

// nudge may be called on any goroutine.
func (c *connection) nudge() { c.self.Send(nudge{}) }

func (c *connection) begin(r *request) {
	if c.closing {
		r.Refuse()
		return
	}
	defer r.leaveFrame() // Only record batches outlive the decoding of their frame.
	c.pending = append(c.pending, r)
	var err error
	if r.task, err = r.api.start(c, r); err != nil {
		c.pending = c.pending[:len(c.pending)-1]
		r.release()
		c.close(err)
		return
	}
	if g := c.gateway; r.api.pipelined() || r.costlyToDecode() {
		r.overdue = time.AfterFunc(replicaPatience, func() { g.setAside(r) })
	}
}

// advance sends the replies that are due, and decides when to look again.
func (c *connection) advance(now time.Time) {
	due := c.collectReplies(now)
	if c.flush() {
		c.active = now
	}
	if !c.muted {
		c.gateway.memory.replies.Hold(&c.unread, c.sendingBytes+c.ready.memory())
	}
	if len(c.pending) == 0 {
		// This also ends a write to a client that never reads.
		limit := c.gateway.options.Settings.ConnectionsMaxIdle
		if due = c.active.Add(limit); !now.Before(due) {
			c.abort(errIdle)
			due = time.Time{}
		}
	}
	if c.closing && !c.writing && (c.muted || len(c.pending) == 0) {
		c.closeSocket()
		if len(c.pending) == 0 {
			c.self.Stop()
			return
		}
	}
	// An alarm that rings early is set again, which is cheaper than a timer for
	// each request.
	if !due.IsZero() && (c.alarm == nil || due.Before(c.alarmAt)) {
		c.alarm.Stop()
		c.alarm, c.alarmAt = c.actor.After(due.Sub(now), alarm{}), due
	}
}

// collectReplies answers requests, oldest first, until it meets one that is not
// done. It returns that one's deadline.
func (c *connection) collectReplies(now time.Time) (due time.Time) {
	for i, r := range c.pending {
		done, deadline := r.task.advance(now)
		if !done {
			c.pending = slices.Delete(c.pending, 0, i)
			return deadline
		}
		c.reply(r)
		c.gateway.latencies[r.api.key].observe(time.Since(r.arrived))
		r.release()
		r.task = nil // A mailbox and a stopped timer may each keep the request for a while.
	}
	c.pending = slices.Delete(c.pending, 0, len(c.pending))
	return time.Time{}
}

func (c *connection) reply(r *request) {
	if c.muted {
		return
	}
	c.served = c.served || r.api.key != kmsg.ApiVersions
	start := frameStart{len(c.ready.bytes), len(c.ready.splices)}
	err := r.task.reply(c, r)
	if len(c.ready.bytes) > start.bytes && c.gateway.loses(r.api.key) {
		c.ready.bytes, c.ready.splices = c.ready.bytes[:start.bytes], c.ready.splices[:start.splices]
		err = errReplyLost
	}
	traceProduced(r, len(c.ready.bytes) > start.bytes, err)
	if err != nil {
		c.close(err)
		c.muted = true
	}
	replySize := len(c.ready.bytes) - start.bytes
	c.window.Grow(replySize)
	c.ready.load.Requests++
	c.ready.load.Bytes += r.load + replySize
}

// flush starts to write all the ready replies together, if it can.
func (c *connection) flush() (started bool) {
	if c.writing || c.ready.load.Requests == 0 {
		return false
	}
	if c.tls != nil {
		if err := c.ready.sealNow(c.tls); err != nil {
			c.abort(err)
			return false
		}
	}
	if (c.tls == nil || c.ready.sealed) && c.ready.writeNow(c.raw) {
		c.window.Leave(c.ready.load)
		c.ready.reset()
		return true
	}
	c.ready, c.sending, c.writing = c.sending, c.ready, true
	c.sendingBytes = c.sending.memory()
	c.background(func() { c.self.Send(writeEnded{c.write()}) })
	return true
}

// write runs in the background.
func (c *connection) write() error {
	if c.tls == nil || c.sending.sealed {
		return c.sending.writeTo(c.socket)
	}
	return c.sending.sealTo(c.socket, c.tls)
}

var (
	errIdle      = errors.New("it was idle, or took no replies, for connections.max.idle.ms")
	errUnread    = fmt.Errorf("the broker holds over %d MiB of replies that clients have not read, and this one's are the oldest", replyBytes>>20)
	errReplyLost = errors.New("a fault was injected")
)

// close ends the connection once the requests that have started are answered.
func (c *connection) close(cause error) {
	if c.closing {
		return
	}
	c.closing = true
	if isLoginFailure(cause) {
		c.gateway.refusals.failedLogins.Add(1)
	}
	level := slog.LevelWarn
	if isRoutine(cause) {
		level = slog.LevelDebug
	}
	c.gateway.options.Logger.Log(c.ctx, level, "closing a client's connection", "address", c.socket.RemoteAddr().String(), "cause", cause)
}

// abort closes the socket at once, which ends any write, and any wait for a budget.
func (c *connection) abort(cause error) {
	c.close(cause)
	c.muted = true
	c.ready.reset()
	c.stopWaiting()
	c.closeSocket()
}

func (c *connection) closeSocket() {
	c.sayFarewell()
	_ = c.socket.Close() // It may be closed already.
}

// isRoutine tells the ways in which connections ordinarily end.
func isRoutine(cause error) bool {
	_, network := errors.AsType[*net.OpError](cause)
	return network || slices.ContainsFunc([]error{io.EOF, syscall.EPIPE, syscall.ECONNRESET, errIdle, errReplyLost},
		func(routine error) bool { return errors.Is(cause, routine) })
}
