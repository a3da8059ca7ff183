package web

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"sync"
	"time"
)

const (
	// freshFor is a little less than the page's interval, so that a lone tab always gets news.
	freshFor = 900 * time.Millisecond
	// maxQuestions bounds the different questions that are open or fresh.
	maxQuestions = 64
	askTimeout   = 15 * time.Second
)

// memo shares each answer among all who ask for it at about the same time, so that ten
// tabs cost the brokers what one does.
type memo struct {
	// ctx is the server's, since a question outlives the caller who happened to be first.
	ctx      context.Context
	freshFor time.Duration

	mu      sync.Mutex
	answers map[string]*sharedAnswer
}

type sharedAnswer struct {
	get func() ([]byte, error)
	// expires is zero until there is an answer.
	expires time.Time
}

func newMemo(ctx context.Context) *memo {
	return &memo{ctx: ctx, freshFor: freshFor, answers: map[string]*sharedAnswer{}}
}

// share answers with what ask returns, or has just returned for the same question.
func share[Answer any](m *memo, w http.ResponseWriter, question string, ask func(context.Context) (Answer, error)) {
	encoded, err := m.answer(question, func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(m.ctx, askTimeout)
		defer cancel()
		answer, err := ask(ctx)
		if err != nil {
			return nil, err
		}
		return json.Marshal(answer)
	})
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(encoded) // A caller that has gone needs no answer.
}

func (m *memo) answer(question string, ask func() ([]byte, error)) ([]byte, error) {
	m.mu.Lock()
	maps.DeleteFunc(m.answers, func(_ string, a *sharedAnswer) bool { return !a.expires.IsZero() && time.Now().After(a.expires) })
	answer := m.answers[question]
	if answer == nil && len(m.answers) < maxQuestions {
		answer = &sharedAnswer{}
		answer.get = sync.OnceValues(func() ([]byte, error) {
			defer m.settle(answer)
			return ask()
		})
		m.answers[question] = answer
	}
	m.mu.Unlock()
	if answer == nil {
		return nil, refusal{http.StatusTooManyRequests, "the console is being asked too many things at once; close some of its tabs"}
	}
	return answer.get()
}

func (m *memo) settle(answer *sharedAnswer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	answer.expires = time.Now().Add(m.freshFor)
}

// forget is for when the cluster is known to have changed.
func (m *memo) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.answers, func(_ string, a *sharedAnswer) bool { return !a.expires.IsZero() })
}
