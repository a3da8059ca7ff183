package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPytestBreaksAClusterOfItsOwnAndLeavesNothing(t *testing.T) {
	program, err := filepath.Abs("../.cache/pytest/bin/pytest")
	require.NoError(t, err)
	require.FileExists(t, program, "make examples installs it")
	temporary := t.TempDir()
	pytest := exec.CommandContext(t.Context(), program, "-p", "no:cacheprovider", "pytest")
	pytest.Env = []string{"PATH=" + programs, "TMPDIR=" + temporary, "PYTHONDONTWRITEBYTECODE=1"}
	output, err := pytest.CombinedOutput()
	require.NoError(t, err, "%s", output)
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	require.Empty(t, left)
}
