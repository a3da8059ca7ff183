package fault

import (
	"context"
	"errors"

	"github.com/troupe/troupe/bus"
)

// The desks are answered by a process, at the subject of any broker that it hosts, even a killed one.
var (
	desk = bus.Matter[request, reply]{Name: "fault"}
	// stateDesk passes over any fault in a request, and so is open to observers.
	stateDesk = bus.Matter[request, reply]{Name: "fault-state", ReadOnly: true}
)

type request struct {
	// Fault is nil to ask only for the state of things.
	Fault *Fault `cbor:"1,keyasint,omitempty"`
	// Elsewhere means that another process has suffered the fault, and that this one is only to record it.
	Elsewhere bool `cbor:"2,keyasint,omitempty"`
}

type reply struct {
	NotAllowed bool       `cbor:"1,keyasint,omitempty"`
	BadRequest BadRequest `cbor:"2,keyasint,omitempty"`
	State      State      `cbor:"3,keyasint"`
}

// State is what a process says of its faults and its brokers.
type State struct {
	InForce []Fault        `cbor:"1,keyasint"`
	Brokers []BrokerStatus `cbor:"2,keyasint"`
}

// BrokerStatus is how far one broker has come to terms with the faults.
type BrokerStatus struct {
	ID bus.NodeID `cbor:"1,keyasint"`
	// Epoch is its broker epoch, or 0 unless it serves.
	Epoch int64 `cbor:"2,keyasint"`
	// Active holds the epochs of the brokers that its catalog does not show as fenced.
	Active map[bus.NodeID]int64 `cbor:"3,keyasint"`
	// OutOfSync names a partition that lacks a leader or an in-sync replica, or is "".
	OutOfSync string `cbor:"4,keyasint,omitempty"`
}

// Process is a process of brokers in which faults are allowed.
type Process interface {
	// Cause returns once the fault is in force, whether or not anyone has noticed.
	Cause(Fault) error
	// Witness records a fault of another process, whose own history does not last through it.
	Witness(Fault)
	State() State
}

// Serve takes faults for a broker until stop is called. With no process it refuses them.
func Serve(server *bus.Server, broker bus.NodeID, process Process) (stop func(), err error) {
	stopState, err := stateDesk.Serve(server, broker, func(context.Context, request) (reply, error) { return answer(process, request{}) })
	if err != nil {
		return nil, err
	}
	stopFaults, err := desk.Serve(server, broker, func(_ context.Context, asked request) (reply, error) { return answer(process, asked) })
	if err != nil {
		stopState()
		return nil, err
	}
	return func() {
		stopFaults()
		stopState()
	}, nil
}

func answer(process Process, asked request) (_ reply, err error) {
	if process == nil {
		return reply{NotAllowed: true}, nil
	}
	if f := asked.Fault; f != nil {
		if err = f.check(); err == nil && asked.Elsewhere {
			process.Witness(*f)
		} else if err == nil {
			err = process.Cause(*f)
		}
	}
	if bad, ok := errors.AsType[BadRequest](err); ok {
		return reply{BadRequest: bad}, nil
	}
	return reply{State: process.State()}, err
}
