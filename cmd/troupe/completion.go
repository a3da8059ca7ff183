package main

import (
	"embed"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"
)

// A script holds every command and flag, and never calls troupe. The completion of urfave/cli
// would run the line being typed with one more flag, which after "--" runs the command itself.
//
//go:embed completions
var completionScripts embed.FS

func completionCommand() *cli.Command {
	command := &cli.Command{Name: "completion", Usage: "print a script that makes a shell complete commands and flags"}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		command.Subcommands = append(command.Subcommands, &cli.Command{
			Name: shell, Usage: "print the script for " + shell,
			Action: func(c *cli.Context) error {
				name := "troupe." + shell
				script, err := template.New(name).Funcs(template.FuncMap{"quote": quoteForShell, "join": strings.Join}).
					ParseFS(completionScripts, "completions/"+name)
				if err != nil {
					return err
				}
				var all vocabulary
				// The running app has been given a help flag here and there.
				all.learn("troupe", &cli.Command{Subcommands: newApp().Commands})
				return script.Execute(c.App.Writer, all)
			},
		})
	}
	return command
}

// vocabulary is what the scripts know.
type vocabulary struct {
	Commands []commandWords
	// ValueFlags take the next word, in every command that has them.
	ValueFlags []string
}

// commandWords are what may follow a command.
type commandWords struct {
	// Path is the command with those above it, as in "troupe topic create".
	Path               string
	Subcommands, Flags []word
	// FileFlags take a path. TakesFile is set if an argument is one.
	FileFlags []string
	TakesFile bool
}

type word struct{ Text, Meaning string }

var pathPlaceholder = regexp.MustCompile("`(FILE|DIR)`")

func (v *vocabulary) learn(path string, command *cli.Command) {
	words := commandWords{Path: path, TakesFile: strings.Contains(command.ArgsUsage, "FILE")}
	for _, subcommand := range command.Subcommands {
		words.Subcommands = append(words.Subcommands, word{subcommand.Name, subcommand.Usage})
	}
	for _, flag := range command.Flags {
		described := flag.(cli.DocGenerationFlag)
		for _, name := range flag.Names() {
			dashed := strings.Repeat("-", min(len(name), 2)) + name
			words.Flags = append(words.Flags, word{dashed, strings.ReplaceAll(described.GetUsage(), "`", "")})
			if described.TakesValue() && !slices.Contains(v.ValueFlags, dashed) {
				v.ValueFlags = append(v.ValueFlags, dashed)
			}
			if pathPlaceholder.MatchString(described.GetUsage()) {
				words.FileFlags = append(words.FileFlags, dashed)
			}
		}
	}
	words.Flags = append(words.Flags, word{"--help", "show help"})
	v.Commands = append(v.Commands, words)
	for _, subcommand := range command.Subcommands {
		v.learn(path+" "+subcommand.Name, subcommand)
	}
}

// quoteForShell serves all three shells. They differ over a backslash between single
// quotes, so it goes outside them, as a quote does.
func quoteForShell(text string) string {
	return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(text) + "'"
}
