package main

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/balance"
)

// movePlan is what "cluster rebalance" and "cluster remove" would do, or have done.
type movePlan struct {
	// Moves has those that are under way too.
	Moves    []move `json:"moves"`
	Removes  *int32 `json:"removes,omitempty"`
	Executed bool   `json:"executed"`
	// underWay counts the moves that have begun, and retargeted the partitions that would get another target than they have.
	underWay, retargeted int
	// witnesses are the brokers that will serve afterwards.
	witnesses []balance.Broker
}

type move struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	From      []int32 `json:"from"`
	To        []int32 `json:"to"`
	// Bytes is how much is left to copy.
	Bytes int64 `json:"bytes"`
}

// plan takes targets in the order of the layout's partitions.
func (m *mover) plan(now *layout, targets []balance.Partition) *movePlan {
	plan, sizes := &movePlan{Moves: []move{}, witnesses: now.serving}, m.sizes(now)
	for i, p := range now.partitions {
		from, to := lacking(p.Replicas, p.adding), asIDs[int32](targets[i].Replicas)
		if p.moving || !slices.Equal(from, to) {
			plan.Moves = append(plan.Moves, move{p.name.Topic, p.Partition, from, to, sizes.toCopy(p.name, lacking(to, from))})
		}
		if p.moving {
			plan.underWay++
		}
		if !slices.Equal(to, p.target) {
			plan.retargeted++
		}
	}
	return plan
}

func (plan *movePlan) describe(p *page) {
	copies, bytes := 0, int64(0)
	for i, move := range plan.Moves {
		if i == 0 {
			p.row("TOPIC", "PARTITION", "FROM", "TO", "TO COPY")
		}
		p.row(move.Topic, move.Partition, idList(move.From), idList(move.To), megabytes(move.Bytes))
		copies, bytes = copies+len(lacking(move.To, move.From)), bytes+move.Bytes
	}
	if len(plan.Moves) == 0 {
		p.line("No replica has to move.")
	} else {
		p.gap()
		p.line("That changes %s, and copies %s of %s in all.", counted(len(plan.Moves), "partition"), counted(copies, "replica"), megabytes(bytes))
	}
	if plan.underWay > 0 {
		p.line("Of those partitions, the cluster is already moving %d.", plan.underWay)
	}
	if plan.underWay > 0 && plan.retargeted > 0 {
		p.line("This plan goes further, and may undo that. To finish a command that was interrupted, run that one again instead.")
	}
	if plan.Removes != nil {
		p.line("Broker %d then leaves the cluster and its metadata quorum.", *plan.Removes)
	}
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

// run shows a plan, and with --execute carries it out. JSON comes once, at the end.
func (m *mover) run(plan *movePlan, carryOut func() error) error {
	var text page
	if plan.describe(&text); !m.execute && (len(plan.Moves) > 0 || plan.Removes != nil) {
		text.line("This command has changed nothing. To do this, add --execute.")
	}
	if !m.client.json {
		if err := text.writeTo(m.client.out); err != nil {
			return err
		}
	}
	if m.execute {
		if err := carryOut(); err != nil {
			return err
		}
		m.awaitKnown(plan)
		plan.Executed = true
	}
	switch {
	case m.client.json:
		return writeJSON(m.client.out, plan)
	case m.execute:
		_, err := fmt.Fprintln(m.client.out, "Done.")
		return err
	}
	return nil
}
