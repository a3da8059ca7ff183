package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// moment is an end of a stretch. Two of its forms mean nothing until the trace's start is known.
type moment struct {
	form momentForm
	span time.Duration
	time time.Time
}

type momentForm int

const (
	spanFromStart momentForm = iota
	timeOfDay
	dateAndTime
)

func parseMoment(text string) (*moment, error) {
	if span, err := time.ParseDuration(text); err == nil && span >= 0 {
		return &moment{form: spanFromStart, span: span}, nil
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if clock, err := time.Parse(layout, text); err == nil {
			return &moment{form: timeOfDay, time: clock}, nil
		}
	}
	at, err := parseTime(text, time.Now())
	if err != nil {
		return nil, fmt.Errorf("give a span such as 10s, a time of day such as 15:04:05.250, or else %w", err)
	}
	return &moment{form: dateAndTime, time: at}, nil
}

// at takes a time of day for the one that is nearest to the start, so that a stretch may pass midnight.
func (m *moment) at(start time.Time) time.Time {
	switch m.form {
	case spanFromStart:
		return start.Add(m.span)
	case timeOfDay:
		year, month, day := start.Local().Date()
		on := func(day int) time.Time {
			return time.Date(year, month, day, m.time.Hour(), m.time.Minute(), m.time.Second(), m.time.Nanosecond(), time.Local)
		}
		return slices.MinFunc([]time.Time{on(day), on(day + 1), on(day - 1)}, func(a, b time.Time) int {
			return cmp.Compare(a.Sub(start).Abs(), b.Sub(start).Abs())
		})
	}
	return m.time
}
