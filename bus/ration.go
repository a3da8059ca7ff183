package bus

import "time"

const (
	// eventsPerCore is how many events a broker traces in a second for each of its cores.
	// It holds what tracing costs, the observer's part too, below a tenth of them.
	eventsPerCore  = 400
	maxRationCores = 16
	// rationBytes is the size for which a large event counts once more.
	rationBytes = 1 << 10

	// Once the ration is spent, each subject may have spareEach more events, and all together spareAll.
	spareEach = 100
	spareAll  = 500
)

// ration bounds the events of each second of the wall clock. It is spent from the start
// of the second, so that all brokers trace the same stretch and the writes in it are whole.
// The spare keeps a quiet topic in view beside a busy one.
type ration struct {
	perSecond int

	second    int64
	spent     int
	bySubject map[string]int
}

func (r *ration) take(subject string, now time.Time) bool {
	if second := now.Unix(); second != r.second {
		r.second, r.spent, r.bySubject = second, 0, nil
	}
	if r.spent >= r.perSecond {
		if r.spent >= r.perSecond+spareAll || r.bySubject[subject] >= spareEach {
			return false
		}
		if r.bySubject == nil {
			r.bySubject = map[string]int{}
		}
		r.bySubject[subject]++
	}
	r.spent++
	return true
}
