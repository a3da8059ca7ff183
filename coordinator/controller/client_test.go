package controller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestCommandFollowsTheControllerUntilItIsAnsweredOnce(t *testing.T) {
	var (
		sentTo   ids
		last     requestID
		outcomes []Outcome
		now      = time.Unix(1e9, 0)
	)
	c := newClient(1, func(to id, request requestID, _ Command) { sentTo, last = append(sentTo, to), request })
	c.submit(&submission{deadline: now.Add(time.Minute), done: func(o Outcome) { outcomes = append(outcomes, o) }}, nobody, now)
	c.retry(1, now)
	c.retry(1, now.Add(resendInterval-1))
	require.Equal(t, ids{1}, sentTo)
	c.retry(1, now.Add(resendInterval))
	c.retry(2, now.Add(resendInterval))
	require.Equal(t, ids{1, 1, 2}, sentTo)

	for range 2 {
		c.answered(&reply{ID: last, Code: kerr.TopicAlreadyExists.Code})
	}
	c.close()
	require.Len(t, outcomes, 1)
	require.ErrorIs(t, outcomes[0].Err, kerr.TopicAlreadyExists)
}

func TestUnansweredCommandEndsAtItsDeadlineOrWithTheClient(t *testing.T) {
	var ended []error
	c, now := newClient(1, func(id, requestID, Command) {}), time.Unix(1e9, 0)
	for _, patience := range []time.Duration{time.Second, time.Hour} {
		c.submit(&submission{deadline: now.Add(patience), done: func(o Outcome) { ended = append(ended, o.Err) }}, 1, now)
	}
	c.retry(1, now.Add(time.Minute))
	c.close()
	require.Len(t, ended, 2)
	require.ErrorIs(t, ended[0], kerr.RequestTimedOut)
	require.ErrorIs(t, ended[1], kerr.NotController)
}
