package controller

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/catalog"
)

func TestACallerHasOnlySoManyCommandsUnderWay(t *testing.T) {
	const answered = 2 * maxOutstanding
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	submitted := 0
	outcomes := submitAll(ctx, make([]Command, 4*maxOutstanding), func(_ Command, _ time.Time, done func(Outcome)) {
		if submitted++; submitted <= answered {
			done(Outcome{Version: catalog.Version(submitted)})
		} else if submitted == answered+maxOutstanding {
			cancel()
		}
	})
	require.Equal(t, answered+maxOutstanding, submitted)
	for at, outcome := range outcomes {
		if at < answered {
			require.Equal(t, Outcome{Version: catalog.Version(at + 1)}, outcome)
		} else {
			require.Equal(t, errNoAnswer, outcome.Err)
		}
	}
}
