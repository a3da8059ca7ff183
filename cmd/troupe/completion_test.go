package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The scripts put these words in unquoted. tests/compat runs them in real shells.
func TestNoCommandOrFlagNeedsQuotingInAShell(t *testing.T) {
	for command := range everyCommand(newApp().Commands) {
		require.Regexp(t, `^[a-z][a-z0-9-]*$`, command.Name)
		for _, flag := range command.Flags {
			for _, name := range flag.Names() {
				require.Regexp(t, `^[a-z][a-z0-9-]*$`, name)
			}
		}
	}
}

func TestEachCompletionScriptKnowsTheCommandsAndFlags(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish"} {
		script := output(t, "completion", shell)
		require.Contains(t, script, "'troupe topic create'")
		require.Contains(t, script, "--replication-factor")
	}
	start(t, "completion powershell").fails(t, exitUsage, "choose from bash, zsh, fish")
}
