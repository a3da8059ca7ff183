package seldom

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAWarningIsNewsAgainOnlyAfterItHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written strings.Builder
		log := New(slog.New(slog.NewTextHandler(&written, nil)))
		for range 10 {
			log.Warn("refused", slog.String("from", "a"))
			log.Warn("refused", slog.String("from", "b"))
			time.Sleep(quiet / 2)
		}
		require.Equal(t, 2, strings.Count(written.String(), "\n"))
		time.Sleep(quiet)
		log.Warn("refused", slog.String("from", "a"))
		require.Equal(t, 2, strings.Count(written.String(), "from=a"))
	})
}

func TestManyCallersFillNeitherTheLogNorMemory(t *testing.T) {
	var written strings.Builder
	log := New(slog.New(slog.NewTextHandler(&written, nil)))
	for caller := range 4 * maxWarnings {
		log.Warn("refused", slog.Int("from", caller))
	}
	require.Equal(t, maxWarnings+1, strings.Count(written.String(), "\n"))
	require.Contains(t, written.String(), "too many callers")
	require.Len(t, log.recurred, maxWarnings+1)
}
