// Package why explains a group, a partition or a transaction in a few plain sentences,
// from what the brokers know and remember. It needs no metadata quorum.
//
// This file asks the brokers. The rest are plain functions from a survey to sentences.
package why

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/fault"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/internal/nearest"
)

// patience is longer than a survey's own, since an answer is most wanted from a broker under strain.
const patience = 2 * time.Second

// Answer is an explanation. Names from clients are quoted in it, with Go's escapes.
type Answer struct {
	// Healthy means that nothing is wrong now, whatever happened before.
	Healthy bool `json:"healthy"`
	// Findings say how things stand. A lost quorum comes first.
	Findings []string `json:"findings"`
	// History is what led there, oldest first.
	History []string `json:"history"`
	// Gaps say what could not be learned.
	Gaps []string `json:"gaps"`
	// Advice says what to do.
	Advice []string `json:"advice"`
}

// Group explains a consumer group. For a name that is not known, the error is a *nearest.UnknownError.
func Group(ctx context.Context, busAddress, name string) (Answer, error) {
	c, faults, err := survey(ctx, busAddress, inspect.Query{Groups: []string{name}, History: true, Patience: patience})
	if err != nil {
		return Answer{}, err
	}
	if e := explain(c); e.group(name) {
		return e.withFaults(faults), nil
	}
	if c, err = inspect.Survey(ctx, busAddress, inspect.Query{AllGroups: true}); err != nil {
		return Answer{}, err
	}
	var known []string
	for _, g := range c.Groups {
		known = append(known, g.ID)
	}
	return Answer{}, unknown(c, "group", name, known)
}

// Partition explains a partition, and fails as Group does.
func Partition(ctx context.Context, busAddress, topic string, index int32) (Answer, error) {
	name := inspect.PartitionName{Topic: topic, Index: index}
	c, faults, err := survey(ctx, busAddress, inspect.Query{Partitions: []inspect.PartitionName{name}, History: true, Patience: patience})
	if err != nil {
		return Answer{}, err
	}
	if e := explain(c); e.partition(name) {
		return e.withFaults(faults), nil
	}
	count := c.PartitionCounts[topic]
	if count == 0 {
		return Answer{}, unknown(c, "topic", topic, c.TopicNames)
	}
	// The nearest to an index that is too high are the last.
	var known []string
	for index := max(count-3, 0); index < count; index++ {
		known = append(known, fmt.Sprintf("%s/%d", topic, index))
	}
	return Answer{}, unknown(c, "partition", name.String(), known)
}

// Transaction explains a transactional id, and fails as Group does.
func Transaction(ctx context.Context, busAddress, id string) (Answer, error) {
	c, faults, err := survey(ctx, busAddress, inspect.Query{Transactions: []string{id}, History: true, Patience: patience})
	if err != nil {
		return Answer{}, err
	}
	if e := explain(c); e.transaction(id) {
		return e.withFaults(faults), nil
	}
	if c, err = inspect.Survey(ctx, busAddress, inspect.Query{AllTransactions: true}); err != nil {
		return Answer{}, err
	}
	var known []string
	for _, t := range c.Transactions {
		known = append(known, t.ID)
	}
	return Answer{}, unknown(c, "transactional id", id, known)
}

func survey(ctx context.Context, busAddress string, q inspect.Query) (*inspect.Cluster, []fault.Fault, error) {
	faults := askForFaults(ctx, busAddress)
	c, err := inspect.Survey(ctx, busAddress, q)
	return c, faults(), err
}

func unknown(c *inspect.Cluster, noun, name string, known []string) error {
	err := nearest.Unknown(noun, name, known)
	if c.Quorum.Lost {
		return fmt.Errorf("the metadata quorum is lost; as far as the brokers that answer know, %w", err)
	}
	return err
}
