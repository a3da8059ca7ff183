package gateway

// As in Kafka, a client that is over its quota is answered at once and told how long to
// wait (KIP-219). No further request is read from its connection for that long.

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

// throttle charges a client for bytes, and returns how long its connection rests for them.
func (c *connection) throttle(limit access.Limit, bytes int, now time.Time) time.Duration {
	wait := c.gateway.quotas.Charge(limit, bytes, now)
	if wait > 0 {
		c.window.Rest(now.Add(wait))
		c.gateway.refusals.throttled[limit.Account.Flow].Add(wait.Milliseconds())
	}
	return wait
}

// throttleProduce charges as the request starts, so that a pipeline stops filling. It returns
// when the client may go on, or the zero time.
func (c *connection) throttleProduce(view *catalog.Catalog, r *request) (until time.Time) {
	if limit, limited := view.Quotas.LimitOf(c.client.Principal, r.clientID, access.Produced); limited {
		now := time.Now()
		return now.Add(c.throttle(limit, r.size, now))
	}
	return time.Time{}
}

// maxInheritedWait is well within the time for which clients await a reply. One that gave up
// would connect and wait again, for as long as others kept its account in debt.
const maxInheritedWait = 5 * time.Second

// inheritDebt holds back a connection's first Produce, before it takes any memory, or else
// a producer could skip each wait by connecting anew.
func (d *reader) inheritDebt(size int) error {
	start, err := d.in.Peek(min(lengthSize+size, readAhead))
	if err != nil {
		return truncated(err, size)
	}
	header := kbin.Reader{Src: start[lengthSize:]}
	_, _, _ = header.Int16(), header.Int16(), header.Int32() // The key, the version and the correlation id.
	if wait := d.debt(header.String()); wait > 0 {
		d.window.Rest(time.Now().Add(min(wait, maxInheritedWait)))
	}
	d.debt = nil
	return nil
}

// producerDebt runs on the reader's goroutine.
func (c *connection) producerDebt(clientID string) time.Duration {
	g, principal := c.gateway, cmp.Or(c.certifiedAs, access.Anonymous)
	if c.session != nil {
		principal = c.session.Principal()
	}
	if limit, limited := g.options.Catalog.Current().Quotas.LimitOf(principal, clientID, access.Produced); limited {
		return g.quotas.Charge(limit, 0, time.Now())
	}
	return 0
}

// millisUntil rounds up, so that a client which waits that long finds its connection read.
func millisUntil(until time.Time) int32 {
	if until.IsZero() {
		return 0
	}
	return int32(max(time.Until(until)+time.Millisecond-1, 0).Milliseconds())
}

// ration keeps a fetch to what its client has saved and a second's worth more, so that the
// waits are short. A client in debt gets nothing until this connection has waited once: it
// gains nothing by connecting anew, and those who share a quota all get their turn.
func (f *fetch) ration(now time.Time) {
	c := f.connection
	if f.limit, f.limited = c.gateway.options.Catalog.Current().Quotas.LimitOf(c.client.Principal, f.request.clientID, access.Fetched); !f.limited {
		return
	}
	balance := c.gateway.quotas.Balance(f.limit, now)
	f.maxBytes = int(min(float64(f.maxBytes), max(balance, 0)+float64(f.limit.Rate)))
	if f.withheld = balance < 0 && !c.fetchThrottled; f.withheld {
		f.maxBytes = 0
	}
}

// throttleFetch charges for a reply that has just been encoded, and writes the wait into it.
func (f *fetch) throttleFetch(bytes int, throttleField []byte) {
	c := f.connection
	wait := c.throttle(f.limit, bytes, time.Now())
	c.fetchThrottled = wait > 0
	binary.BigEndian.PutUint32(throttleField, uint32(wait.Milliseconds()))
}
