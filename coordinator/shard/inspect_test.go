package shard

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/catalog"
)

func TestAKeyThatIsNamedAgainIsLookedAtOnce(t *testing.T) {
	topic := &catalog.Topic{Partitions: []*catalog.Partition{{}}}
	require.Equal(t, []string{"a", "b"}, keysByPartition(topic, []string{"b", "a", "b", "a"})[topic.Partitions[0]])
}

func TestAGlanceThatNobodyAwaitsIsSkipped(t *testing.T) {
	type machine = Machine[Request, int]
	ctx, cancel := context.WithCancel(t.Context())
	var looked, done int
	o := &occupant[Request, int]{machine: struct{ machine }{}}
	g := &glance[Request, int]{ctx: ctx, at: func(machine) { looked++ }, done: func() { done++ }}
	o.show(g)
	cancel()
	o.show(g)
	require.Equal(t, 1, looked)
	require.Equal(t, 2, done)
}
