package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// parentPoll is how often the parent is looked for. Linux could send a signal instead,
// but it does so when the parent's thread ends, and macOS cannot.
const parentPoll = 100 * time.Millisecond

// firstParent is read as early as can be, since an orphan gets another.
var firstParent = os.Getppid()

// untilParentExits returns a context that ends with the process that started this one,
// however that ends. Under "go run", it also ends with the process that started go.
func untilParentExits(ctx context.Context) (context.Context, context.CancelFunc, error) {
	if firstParent == 0 {
		return nil, nil, errors.New("--exit-with-parent cannot work, since this is the first process of its container; leave it out")
	}
	// The parent's pipes close with it, and a write to one must not cut short the clean-up.
	signal.Ignore(syscall.SIGPIPE)
	name, grandparent := describeProcess(firstParent)
	orphaned := func() bool {
		if name == "go" {
			if _, now := describeProcess(firstParent); now != grandparent && now != 0 {
				return true
			}
		}
		return os.Getppid() != firstParent
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for ctx.Err() == nil && !orphaned() {
			time.Sleep(parentPoll)
		}
	}()
	return ctx, cancel, nil
}
