package why

import (
	"context"
	"strings"

	"github.com/troupe/troupe/internal/fault"
)

// askForFaults runs beside a survey. The function that it returns waits for the list.
func askForFaults(ctx context.Context, busAddress string) func() []fault.Fault {
	listed := make(chan []fault.Fault, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		inForce, _ := fault.List(ctx, busAddress) // Where faults are not allowed there are none.
		listed <- inForce
	}()
	return func() []fault.Fault { return <-listed }
}

// withFaults names the faults that someone has asked for. A forgotten one is a likelier
// cause than any that the brokers can see, so its advice comes first.
func (a Answer) withFaults(inForce []fault.Fault) Answer {
	if len(inForce) == 0 {
		return a
	}
	described := make([]string, len(inForce))
	for i, f := range inForce {
		described[i] = f.String()
	}
	add(&a.Findings, "%s in force, on purpose: %s.", choose(len(inForce), "A fault is", "Faults are"), strings.Join(described, "; "))
	a.Advice = append([]string{"`troupe fault heal` ends every fault."}, a.Advice...)
	return a
}
