package web

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/fault"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/internal/trace"
)

// patience keeps a broker that is merely busy from being shown as down.
const patience = 3 * time.Second

//go:embed page
var page embed.FS

// console serves the page, and what it asks for under /console/. None of that is promised.
type console struct {
	bus  string
	memo *memo
}

func (c console) register(mux *http.ServeMux, watch *watch) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/index.html") })
	mux.Handle("GET /console/page/", http.StripPrefix("/console", http.FileServerFS(page)))
	mux.HandleFunc("GET /console/cluster", c.cluster)
	mux.HandleFunc("GET /console/actors", c.actors)
	mux.HandleFunc("GET /console/decisions", c.decisions)
	mux.HandleFunc("GET /console/faults", c.faults)
	mux.HandleFunc("GET /console/why", c.why)
	mux.Handle("GET /console/trace", watch)
	mux.HandleFunc("GET /console/kinds", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, map[string][]string{"all": trace.Kinds(), "bus": trace.BusKinds()})
	})
}

func (c console) cluster(w http.ResponseWriter, _ *http.Request) {
	share(c.memo, w, "cluster", func(ctx context.Context) (*inspect.Cluster, error) {
		return inspect.Survey(ctx, c.bus, inspect.Query{AllPartitions: true, AllGroups: true, Patience: patience})
	})
}

func (c console) actors(w http.ResponseWriter, r *http.Request) {
	id, err := whole[bus.NodeID](r.URL.Query(), "broker")
	if err != nil {
		fail(w, err)
		return
	}
	share(c.memo, w, "actors of "+id.String(), func(ctx context.Context) ([]inspect.Actor, error) {
		roster, err := bus.Roster(ctx, c.bus)
		if err != nil {
			return nil, err
		}
		if roster[id] == "" {
			return nil, fault.UnknownBroker(id, slices.Sorted(maps.Keys(roster)))
		}
		report, err := inspect.Desk.Ask(ctx, roster[id], id, inspect.Question{Actors: true})
		if err != nil {
			return nil, fmt.Errorf("%v gave no answer: %w", id, err)
		}
		return report.Actors, nil
	})
}

func (c console) faults(w http.ResponseWriter, r *http.Request) {
	type worded struct {
		fault.Fault
		Text string `json:"text"`
	}
	type state struct {
		Allowed  bool     `json:"allowed"`
		Observer bool     `json:"observer"`
		Faults   []worded `json:"faults"`
	}
	observer := isObserver(r)
	share(c.memo, w, fmt.Sprint("faults, for an observer: ", observer), func(ctx context.Context) (state, error) {
		faults, err := fault.List(ctx, c.bus)
		if errors.Is(err, fault.ErrNotAllowed) {
			return state{}, nil
		}
		answer := state{Allowed: !observer, Observer: observer}
		for _, f := range faults {
			answer.Faults = append(answer.Faults, worded{f, f.String()})
		}
		return answer, err
	})
}

func whole[N ~int32 | ~int64](query url.Values, name string) (N, error) {
	n, err := strconv.ParseInt(query.Get(name), 10, 64)
	if err != nil || n < 0 || int64(N(n)) != n {
		return 0, badRequestf("%.40q is not a %s; give a whole number from 0", query.Get(name), name)
	}
	return N(n), nil
}
