package compat_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// buildPatience is for builds that find nothing in Go's cache.
const buildPatience = 10 * time.Minute

func TestTheBinaryOfAnArchiveAndOneInstalledFromACloneServeKcat(t *testing.T) {
	const tag = "v1.2.3"
	ctx, cancel := context.WithTimeout(t.Context(), buildPatience)
	defer cancel()
	in := func(t *testing.T, dir string, line ...string) string {
		cmd := exec.CommandContext(ctx, line[0], line[1:]...)
		// An empty GOFLAGS would let through what `go env -w` has stored.
		cmd.Dir, cmd.Env = dir, append(cluster.Environ(), "GOFLAGS=-buildvcs=auto", "GIT_CONFIG_GLOBAL="+os.DevNull)
		stdout, _ := outputs(t, cmd)
		return stdout
	}

	// The clone is of the files as they are now, whether or not they have been committed.
	root, err := cluster.Root(ctx)
	require.NoError(t, err)
	origin := t.TempDir()
	in(t, origin, "git", "init")
	in(t, root, "git", "--git-dir", filepath.Join(origin, ".git"), "--work-tree", ".", "add", "--all")
	in(t, origin, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", "release")
	in(t, origin, "git", "tag", tag)
	commit := strings.TrimSpace(in(t, origin, "git", "rev-parse", "HEAD"))
	newClone := func(t *testing.T) string {
		clone := t.TempDir()
		in(t, clone, "git", "clone", origin, ".")
		return clone
	}
	serves := func(t *testing.T, binary string) {
		var build struct{ Version, Commit string }
		require.NoError(t, json.Unmarshal([]byte(in(t, t.TempDir(), binary, "version", "--json")), &build))
		require.Equal(t, tag+" "+commit, build.Version+" "+build.Commit)
		servesKcatFromAnEmptyFolder(t, ctx, binary)
	}

	t.Run("archive", func(t *testing.T) {
		name := fmt.Sprintf("troupe_%s_%s_%s.tar.gz", tag, runtime.GOOS, runtime.GOARCH)
		makeDist := func() (archive, checksums string) {
			clone := newClone(t)
			in(t, clone, "make", "dist", "TARGETS="+runtime.GOOS+"/"+runtime.GOARCH)
			require.Empty(t, in(t, clone, "git", "status", "--porcelain"))
			return filepath.Join(clone, "dist", name), textOf(t, filepath.Join(clone, "dist", "checksums.txt"))
		}
		archive, checksums := makeDist()
		require.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(textOf(t, archive))), name), checksums)
		_, again := makeDist()
		require.Equal(t, checksums, again, "another clone must give the same bytes")

		unpacked := t.TempDir()
		output(t, exec.CommandContext(ctx, "tar", "-xzf", archive, "-C", unpacked))
		for _, file := range []string{
			"LICENSE", "README.md", "completions/troupe.bash", "completions/_troupe", "completions/troupe.fish", "systemd/troupe.service",
			"systemd/troupe.env", "licenses/go/LICENSE", "licenses/github.com/nats-io/nats-server/v2/LICENSE",
		} {
			require.NotEmpty(t, textOf(t, filepath.Join(unpacked, file)), file)
		}
		serves(t, filepath.Join(unpacked, "troupe"))
	})

	t.Run("go install", func(t *testing.T) {
		clone, bin := newClone(t), t.TempDir()
		// With the flags of our other builds, Go need not compile every package again for a new folder.
		in(t, clone, "env", "GOBIN="+bin, "CGO_ENABLED=0", "GOFLAGS=-buildvcs=auto -trimpath", "go", "install", "./cmd/troupe")
		require.NoError(t, os.RemoveAll(clone))
		serves(t, filepath.Join(bin, "troupe"))
	})
}

func textOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// devAddresses are what `troupe dev --json` prints.
type devAddresses struct {
	BootstrapServers string `json:"bootstrap_servers"`
	Listeners        map[string]string
}

// startDev runs a command line of `troupe dev` on free ports, until the test ends.
func startDev(t *testing.T, cmd *exec.Cmd) (process *cluster.Process, addresses devAddresses) {
	t.Helper()
	cmd.Args = append(cmd.Args, "--port", "0", "--json")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	process, logPath := background(t, cmd)
	t.Cleanup(func() { require.NotContains(t, textOf(t, logPath), "actor panicked") })
	require.NoError(t, json.NewDecoder(stdout).Decode(&addresses))
	return process, addresses
}

func servesKcatFromAnEmptyFolder(t *testing.T, ctx context.Context, binary string) {
	dev := exec.CommandContext(ctx, binary, "dev")
	dev.Dir, dev.Env = t.TempDir(), []string{}
	process, addresses := startDev(t, dev)

	write := exec.CommandContext(ctx, "kcat", "-P", "-b", addresses.BootstrapServers, "-t", "greetings")
	write.Stdin = strings.NewReader("hello\n")
	output(t, write)
	require.Equal(t, "hello\n", output(t, exec.CommandContext(ctx, "kcat", "-C", "-b", addresses.BootstrapServers, "-t", "greetings", "-e", "-q")))

	require.NoError(t, process.Signal(syscall.SIGTERM))
	state, err := process.Wait(ctx)
	require.NoError(t, err)
	require.Zero(t, state.ExitCode())
}
