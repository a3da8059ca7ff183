// Package demo shows Kafka's guarantees by breaking real clusters under real clients.
//
// A demo is a few scenes, each on a temporary cluster of its own. A scene chooses only what
// to do and what to wait for. Every offset, id, count and conclusion that it tells is one that
// it has observed, and if those do not show its point, the demo fails.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/troupe/troupe/internal/nearest"
)

// Demo is one guarantee, shown with and without the setting that gives it.
type Demo struct {
	Name string
	// Question is what it answers, in a line.
	Question string

	// premise comes before the scenes, and advice after them if they all show their points.
	premise, advice string
	scenes          []scene
}

// All returns the demos, in the order in which a newcomer might watch them.
func All() []Demo { return []Demo{duplicate, acks, watermark, unclean, delivery, replay, liveness} }

// Find returns the demo of that name, or an error that lists the nearest.
func Find(name string) (Demo, error) {
	var names []string
	for _, d := range All() {
		if d.Name == name {
			return d, nil
		}
		names = append(names, d.Name)
	}
	return Demo{}, nearest.Unknown("demo", name, names)
}

// Run plays the scenes side by side, and tells each in turn as it ends. When it
// returns, their clusters and their files are gone.
func (d Demo) Run(ctx context.Context, w io.Writer) error {
	var playing sync.WaitGroup
	defer playing.Wait()
	scenesCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	endings := make([]chan *stage, len(d.scenes))
	for i, scene := range d.scenes {
		endings[i] = make(chan *stage, 1)
		playing.Go(func() { scene.perform(scenesCtx, endings[i]) })
	}

	if _, err := io.WriteString(w, wrap("", d.Question)+wrap("", d.premise)); err != nil {
		return err
	}
	for _, ending := range endings {
		s := <-ending
		if ctx.Err() != nil {
			return errors.New("the demo was interrupted")
		}
		if _, err := io.WriteString(w, "\n"+s.String()); err != nil {
			return err
		}
		if s.failure != nil {
			return fmt.Errorf("this run of the demo did not show its point: %w", s.failure)
		}
	}
	_, err := io.WriteString(w, "\n"+wrap("", d.advice))
	return err
}
