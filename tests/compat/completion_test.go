package compat_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each program loads the script in its first argument, and prints a line for each completion of its second.
var completers = map[string][]string{
	"bash": {"bash", "--norc", "-c", `source "$1"; read -ra COMP_WORDS <<<"$2"; [[ $2 == *' ' ]] && COMP_WORDS+=('')
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) files=true
		compopt() { files=false; }
		_troupe
		printf '%s\n' "${COMPREPLY[@]}"
		! $files || compgen -f -- "${COMP_WORDS[COMP_CWORD]}"`, "bash"},
	// zsh completes only at a terminal, so these stand in for the three functions that the script calls.
	"zsh": {"zsh", "-f", "-c", `compdef() { }
		_describe() { print -rl -- ${(M)${${(P)2}%%:*}:#$words[CURRENT]*} }
		_files() { print -rl -- $words[CURRENT]* }
		source $1; words=("${(@s: :)2}"); CURRENT=$#words
		_troupe; true`, "zsh"},
	"fish": {"fish", "--no-config", "-c", `source $argv[1]; complete --do-complete $argv[2] | string replace --regex '\t.*' ''; true`},
}

func TestEachShellCompletesCommandsFlagsAndFilesAndRunsNothing(t *testing.T) {
	ctx, binary := patientContext(t), troupeUnderTest(t)
	for shell, completer := range completers {
		t.Run(shell, func(t *testing.T) {
			script, bin, work := filepath.Join(t.TempDir(), "script"), t.TempDir(), t.TempDir()
			require.NoError(t, os.WriteFile(script, []byte(output(t, binary.Command("completion", shell))), 0o600))
			ran := filepath.Join(bin, "ran")
			require.NoError(t, os.WriteFile(filepath.Join(bin, "troupe"), []byte("#!/bin/sh\ntouch '"+ran+"'\n"), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(work, "lines.txt"), nil, 0o600))

			for line, want := range map[string]string{
				"troupe top":                            "topic",
				"troupe topic de":                       "delete describe",
				"troupe --json topic cr":                "create",
				"troupe --group topic consum":           "consume",
				"troupe topic create orders --repl":     "--replication-factor",
				"troupe completion ":                    "bash fish zsh",
				"troupe produce orders ":                "lines.txt",
				"troupe serve --config li":              "lines.txt",
				"troupe topic create --partitions ":     "",
				"troupe topic delete ":                  "",
				"troupe topic delete -- orders --j":     "",
				"troupe topic delete $(troupe) ":        "",
				"troupe group reset billing --execute ": "",
			} {
				cmd := exec.CommandContext(ctx, completer[0], append(completer[1:], script, line)...)
				cmd.Dir, cmd.Env = work, []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LC_ALL=C.UTF-8"}
				require.ElementsMatch(t, strings.Fields(want), strings.Fields(output(t, cmd)), line)
			}
			require.NoFileExists(t, ran)
		})
	}
}
