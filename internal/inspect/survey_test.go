package inspect

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAGroupOfManyTopicsLeadsToAQuestionWithinTheLimit(t *testing.T) {
	wide := Group{ID: "wide"}
	for i := range MaxNamed + 1 {
		wide.Positions = append(wide.Positions, Position{Topic: fmt.Sprint(i)})
	}
	q := Question{Groups: []string{wide.ID}}
	require.True(t, q.follow(&Cluster{Groups: []Group{wide}}))
	require.NoError(t, q.Validate())
	require.True(t, q.AllPartitions)
}
