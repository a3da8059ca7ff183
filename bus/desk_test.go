package bus

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDeskAnswersWholeRefusesAndCloses(t *testing.T) {
	one, two := startPair(t)
	repeat := Matter[int, string]{Name: "repeat"}
	stop, err := repeat.Serve(two.server, 2, func(_ context.Context, times int) (string, error) {
		if times < 0 {
			return "", errors.New("too few")
		}
		return strings.Repeat("\xff", times), nil
	})
	require.NoError(t, err)

	roster, err := Roster(t.Context(), one.address)
	require.NoError(t, err)
	require.Equal(t, map[NodeID]string{1: one.address, 2: two.address}, roster)

	answer, err := repeat.Ask(t.Context(), roster[2], 2, 5*answerPiece)
	require.NoError(t, err)
	require.Equal(t, 5*answerPiece, strings.Count(answer, "\xff"))

	_, err = repeat.Ask(t.Context(), roster[2], 2, -1)
	require.Equal(t, Refusal("too few"), err)

	stop()
	_, err = repeat.Ask(t.Context(), roster[2], 2, 1)
	require.ErrorIs(t, err, ErrNoDesk)
}
