package actors

import "sync"

const (
	// maxParked bounds the goroutines that wait for an actor's turn. One commit may wake
	// an actor for each of hundreds of connections.
	maxParked = 256
	// turnMessages is how many messages an actor handles before it lets others run.
	turnMessages = 300
)

// dispatcher runs actors' turns on goroutines that it uses again. Protoactor's own starts
// one for each turn, and a turn is often one message: growing that goroutine's stack took
// a tenth of a broker's time. A turn never waits for a goroutine, since actors may block.
type dispatcher struct {
	mu sync.Mutex
	// parked is a stack, so that the goroutines in use are few, and their stacks stay grown.
	parked []chan func()
	// keeping is false while the system has no actor, so that it then has no goroutine.
	keeping bool
}

func (*dispatcher) Throughput() int { return turnMessages }

func (d *dispatcher) Schedule(turn func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := len(d.parked) - 1; last >= 0 {
		d.parked[last] <- turn
		d.parked = d.parked[:last]
		return
	}
	go d.work(turn)
}

func (d *dispatcher) work(turn func()) {
	next := make(chan func(), 1)
	for turn != nil {
		if turn(); !d.park(next) {
			return
		}
		turn = <-next
	}
}

func (d *dispatcher) park(next chan func()) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.keeping || len(d.parked) == maxParked {
		return false
	}
	d.parked = append(d.parked, next)
	return true
}

// keep says whether goroutines are to wait for more turns. If not, those that do are ended.
func (d *dispatcher) keep(keeping bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keeping = keeping; !keeping {
		for _, next := range d.parked {
			close(next)
		}
		d.parked = nil
	}
}
