package main

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/nearest"
	"github.com/troupe/troupe/internal/trace"
)

func (o *traceOptions) openFile(c *cli.Context) (*traceSource, error) {
	s := &traceSource{opening: func(*bus.Event) bool { return false }, endIn: func(time.Duration) {}, close: func() {}}
	name, in := "standard input", c.App.Reader
	if o.read != "-" {
		file, err := os.Open(o.read)
		if err != nil {
			return nil, err
		}
		if info, err := file.Stat(); err == nil && info.Size() > trace.MaxFile {
			return nil, errors.Join(fmt.Errorf("%s: %w", o.read, trace.ErrTooLarge), file.Close())
		}
		name, in, s.close = o.read, file, func() { _ = file.Close() } // It was only read.
	}
	s.events = func(idle func() error) iter.Seq2[*bus.Event, error] {
		return func(yield func(*bus.Event, error) bool) {
			var seen *census
			late := func(*bus.Event) bool { return false }
			for event, err := range trace.Read(idling{in, idle}) {
				if c.Err() != nil {
					return
				}
				if err != nil {
					yield(nil, fmt.Errorf("%s: %w", name, err))
					return
				}
				if seen == nil {
					if seen = newCensus(&o.filter); o.since != nil {
						s.since = o.since.at(event.Time)
					}
					if o.until != nil {
						late = lateFor(o.until.at(event.Time))
					}
				}
				if seen.note(event); !late(event) && !yield(event, nil) {
					return
				}
			}
			if seen == nil {
				warn(c, name+" has no events")
				return
			}
			for _, err := range seen.absent() {
				warn(c, fmt.Sprintf("in %s %v", name, err))
			}
			if err := o.checkBroker(slices.Collect(maps.Keys(seen.brokers))); err != nil {
				yield(nil, fmt.Errorf("in %s %w", name, err))
			}
		}
	}
	return s, nil
}

// idling calls idle before each read, since a pipe may keep it waiting.
type idling struct {
	io.Reader
	idle func() error
}

func (r idling) Read(into []byte) (int, error) {
	if err := r.idle(); err != nil {
		return 0, err
	}
	return r.Reader.Read(into)
}

// census gathers the names in a file, to suggest some for one that a filter never met.
type census struct {
	// wanted has, by role, the names that are still to be met.
	wanted  map[string]string
	names   map[string]map[string]bool
	brokers map[bus.NodeID]bool
}

const maxCensus = 1000

func newCensus(f *trace.Filter) *census {
	wanted := map[string]string{"topic": f.Topic, "group": f.Group, "transaction": f.Transaction}
	if f.Producer != nil {
		wanted["producer"] = fmt.Sprint(*f.Producer)
	}
	maps.DeleteFunc(wanted, func(_, name string) bool { return name == "" })
	c := &census{wanted: wanted, names: map[string]map[string]bool{}, brokers: map[bus.NodeID]bool{}}
	for role := range wanted {
		c.names[role] = map[string]bool{}
	}
	return c
}

func (c *census) note(event *bus.Event) {
	if len(c.brokers) < maxCensus {
		c.brokers[event.Broker] = true
		if id := trace.BrokerNamed(event.To); id > 0 {
			c.brokers[id] = true
		}
	}
	meet := func(role, name string) {
		if wanted, missing := c.wanted[role]; name == wanted {
			delete(c.wanted, role)
		} else if missing && len(c.names[role]) < maxCensus {
			c.names[role][fmt.Sprintf("%.256s", name)] = true
		}
	}
	for role, name := range event.About {
		meet(role, name)
	}
	for _, mention := range event.Also {
		meet(mention.Role, mention.Name)
	}
}

func (c *census) absent() (errs []error) {
	for _, role := range slices.Sorted(maps.Keys(c.wanted)) {
		errs = append(errs, nearest.Unknown(role, c.wanted[role], slices.Collect(maps.Keys(c.names[role]))))
	}
	return errs
}
