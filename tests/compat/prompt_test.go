package compat_test

import (
	"bufio"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"

	"github.com/troupe/troupe/tests/compat/cluster"
)

func TestAPasswordIsAskedForAtATerminalAndNotShown(t *testing.T) {
	s := startSecured(t)
	// converse types each answer at a prompt, or interrupts for "^C". It returns all that the terminal showed.
	converse := func(line string, answers ...string) (shown string, status int) {
		screen, terminal, err := pty.Open()
		require.NoError(t, err)
		defer screen.Close()
		defer terminal.Close()
		before := terminalState(t, terminal)
		cmd := s.binary.Command(strings.Fields(line)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
		process, err := cluster.StartProcess(cmd, syscall.SIGKILL)
		require.NoError(t, err)
		defer process.Kill()
		showing := bufio.NewReader(screen)
		for _, answer := range answers {
			prompt, err := showing.ReadString(':')
			require.NoError(t, err)
			shown += prompt
			require.NoError(t, cluster.Await(s.ctx, func() error {
				if assert.ObjectsAreEqual(before, terminalState(t, terminal)) {
					return errors.New("the terminal still echoes after " + shown)
				}
				return nil
			}))
			if answer == "^C" {
				require.NoError(t, process.Signal(syscall.SIGINT))
			} else {
				_, err = io.WriteString(screen, answer+"\n")
				require.NoError(t, err)
			}
		}
		state, err := process.Wait(s.ctx)
		require.NoError(t, err)
		require.Equal(t, before, terminalState(t, terminal), "the terminal must be left as it was")
		_, err = io.WriteString(terminal, "\x00")
		require.NoError(t, err)
		rest, err := showing.ReadString(0)
		require.NoError(t, err)
		require.NotContains(t, shown+rest, "typed")
		return shown + rest, state.ExitCode()
	}

	create := "user create admin -b " + s.BootstrapServers
	for want, answers := range map[string][]string{"differ": {"typed", "mistyped"}, "interrupted": {"^C"}} {
		shown, status := converse(create, answers...)
		require.Equal(t, 1, status)
		require.Contains(t, shown, want)
	}
	shown, status := converse(create, "typed", "typed")
	require.Zero(t, status, shown)
	s.awaitEverywhere(t, "user list", "SCRAM-SHA-512")
	shown, status = converse("user list --user admin --tls-ca "+s.authority.File+" -b "+s.Listeners["SASL_SSL"], "typed")
	require.Zero(t, status, shown)
	require.Contains(t, shown, "Password of admin:")
}

func terminalState(t *testing.T, terminal *os.File) *term.State {
	state, err := term.GetState(int(terminal.Fd()))
	require.NoError(t, err)
	return state
}
