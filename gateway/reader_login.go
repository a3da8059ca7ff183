package gateway

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus/buffer"
)

// nextInSession is next on a SASL listener, where what may come depends on how the last request went.
func (d *reader) nextInSession(ctx context.Context) (r *request, err error) {
	if d.loggingIn {
		if err := d.window.Drain(ctx); err != nil {
			return nil, err
		}
		if d.session.LoggedIn() {
			_ = d.setDeadline(time.Time{}) // It fails only on a closed socket, and then so does the next read.
		}
	}
	if d.session.Unframed() {
		r, err = d.nextToken(ctx)
	} else {
		r, err = d.nextRequest(ctx)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, errLoginSlow
	}
	d.loggingIn = err == nil && (r.api.key == kmsg.SASLHandshake || r.api.key == kmsg.SASLAuthenticate)
	return r, err
}

// checkSession judges a frame by its key and length, before any more of it is read.
func (d *reader) checkSession(key kmsg.Key, size int) error {
	if d.session == nil {
		return nil
	}
	if err := d.session.Admit(key, time.Now()); err != nil {
		return err
	}
	if !d.session.LoggedIn() && (size < 0 || size > loginFrame) {
		return fmt.Errorf("a frame of %d bytes is %w", uint32(size), errLoginFrame)
	}
	return nil
}

// nextToken makes a SaslAuthenticate request of a frame that has no header.
func (d *reader) nextToken(ctx context.Context) (*request, error) {
	_, size, err := d.peekLength()
	if err == nil {
		err = d.checkSession(kmsg.SASLAuthenticate, size)
	}
	if err == nil {
		err = d.window.Enter(ctx, size, false)
	}
	if err != nil {
		return nil, err
	}
	_, _ = d.in.Discard(lengthSize) // It is buffered.
	token, err := d.in.Peek(size)
	if err != nil {
		return nil, truncated(err, size)
	}
	r := &request{
		api: findAPI(d.apis, kmsg.SASLAuthenticate), unframed: true, clientID: d.lastClientID,
		size: size, load: size, arrived: time.Now(), buffer: buffer.New(size),
	}
	r.borrowers.Store(1)
	r.body = r.buffer.Bytes
	copy(r.body, token)
	_, _ = d.in.Discard(size) // It is buffered.
	return r, nil
}
