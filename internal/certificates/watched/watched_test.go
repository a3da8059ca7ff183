package watched

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func joined(texts []string) (string, error) { return strings.Join(texts, "+"), nil }

func TestAFileThatGoesIsLoggedEachTimeButOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte("a"), 0o600))
		files, err := Open("test", []File{{Path: path}, {}}, joined, slog.New(slog.NewTextHandler(&log, nil)))
		require.NoError(t, err)
		for _, move := range [][2]string{{path, path + "~"}, {path + "~", path}, {path, path + "~"}} {
			require.NoError(t, os.Rename(move[0], move[1]))
			for range 3 {
				time.Sleep(Interval)
				require.Equal(t, "a+", files.Current())
			}
		}
		require.Equal(t, 2, strings.Count(log.String(), "\n"))
		require.Equal(t, 2, strings.Count(log.String(), "keeping the earlier test files"))
	})
}

func TestAPipeIsReadOnlyOnce(t *testing.T) {
	reading, writing, err := os.Pipe()
	require.NoError(t, err)
	defer reading.Close()
	_, err = writing.WriteString("a")
	require.NoError(t, err)
	require.NoError(t, writing.Close())
	files, err := Open("test", []File{{Path: fmt.Sprint("/dev/fd/", reading.Fd())}}, joined, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	files.lookedAt = time.Time{}
	require.Equal(t, "a", files.Current())
}

func TestAHugeFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, make([]byte, maxBytes+1), 0o600))
	_, err := Read(path)
	require.ErrorContains(t, err, "is over 4 MiB")
}
