// Package seldom logs a warning once, however often its cause recurs. It is for what strangers
// cause: a refused caller tries again at once, and must not decide how fast a log grows.
package seldom

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"
)

const (
	// quiet is how long a warning must not recur before it is news again.
	quiet = time.Minute
	// maxWarnings bounds the different warnings that are remembered, and so logged, at a time.
	maxWarnings = 256
)

// Log is safe for concurrent use.
type Log struct {
	logger *slog.Logger

	mu       sync.Mutex
	recurred map[string]time.Time
}

// New returns a log that writes to logger.
func New(logger *slog.Logger) *Log { return &Log{logger: logger, recurred: map[string]time.Time{}} }

// Warn tells warnings apart by all their words, so those must not hold a time or a caller's port.
func (l *Log) Warn(message string, attributes ...slog.Attr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, key := time.Now(), fmt.Sprint(message, attributes)
	maps.DeleteFunc(l.recurred, func(_ string, at time.Time) bool { return now.Sub(at) > quiet })
	if _, known := l.recurred[key]; !known && len(l.recurred) >= maxWarnings {
		key, message, attributes = "", "too many callers are being refused for each to be logged", nil
	}
	if _, known := l.recurred[key]; !known {
		l.logger.LogAttrs(context.Background(), slog.LevelWarn, message, attributes...)
	}
	l.recurred[key] = now
}
