package main

import (
	"iter"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// arrange rewrites a command line as command, flags, "--", arguments. Left to
// itself, urfave/cli takes a flag that follows an argument for another argument.
func arrange(commands []*cli.Command, args []string) ([]string, error) {
	line, err := splitCommandLine(commands, args)
	if err != nil {
		return nil, err
	}
	command, path := &cli.Command{Subcommands: commands}, []string{"troupe"}
	for ; len(command.Subcommands) > 0 && len(line.words) > 0; line.words = line.words[1:] {
		next := command.Command(line.words[0])
		if next == nil {
			return nil, usagef("%q has no command %q; choose from %s",
				strings.Join(path, " "), line.words[0], commandNames(command.Subcommands))
		}
		command, path = next, append(path, next.Name)
	}
	if line.help {
		return append(path[1:], "--help"), nil
	}
	if len(command.Subcommands) > 0 && len(args) > 0 {
		return nil, usagef("%q needs a command; choose from %s", strings.Join(path, " "), commandNames(command.Subcommands))
	}
	given := map[cli.Flag]bool{}
	for _, name := range line.flagNames {
		flag := findFlag(command, name)
		switch _, single := flag.(*cli.GenericFlag); {
		case flag == nil:
			return nil, usagef("%[1]q has no flag %[2]s; \"%[1]s --help\" lists those it has", strings.Join(path, " "), name)
		case single && given[flag]:
			// The last would win without a word, and might be taken to add to a list.
			return nil, usagef("%s is given twice; give it once, with commas if it takes a list", name)
		}
		given[flag] = true
	}
	return slices.Concat(path[1:], line.flags, []string{"--"}, line.words), nil
}

type commandLine struct {
	// words are the command's names, then its arguments.
	words []string
	// flags are in their order, with their values.
	flags     []string
	flagNames []string
	help      bool
}

// splitCommandLine runs before the command is known, and so relies on a flag
// name taking a value either in every command or in none.
func splitCommandLine(commands []*cli.Command, args []string) (commandLine, error) {
	var line commandLine
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		name, _, hasValue := strings.Cut(arg, "=")
		switch {
		case arg == "--":
			line.words = append(line.words, args...)
			return line, nil
		case arg == "-h", arg == "-help", arg == "--help", arg == "help" && len(line.words) == 0:
			line.help = true
			continue
		case arg == "-", !strings.HasPrefix(arg, "-"):
			line.words = append(line.words, arg)
			continue
		case name == "--password", name == "-password":
			// Its value would be taken for a command or an argument, and repeated in the message.
			return line, usagef("others can read a command line, so there is no --password; give --password-file, or set %s", passwordVariable)
		}
		line.flags, line.flagNames = append(line.flags, arg), append(line.flagNames, name)
		flag := findFlagAnywhere(commands, name)
		_, isToggle := flag.(*cli.BoolFlag)
		switch {
		case flag == nil, hasValue:
		case isToggle && len(args) > 0 && (args[0] == "true" || args[0] == "false"):
			return line, usagef("%[1]s takes its value after an equals sign; write %[1]s=%[2]s", name, args[0])
		case isToggle:
		case len(args) == 0:
			return line, usagef("%s needs a value after it", name)
		default:
			line.flags, args = append(line.flags, args[0]), args[1:]
		}
	}
	return line, nil
}

func findFlag(command *cli.Command, dashed string) cli.Flag {
	name := strings.TrimPrefix(dashed[1:], "-")
	for _, flag := range command.Flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

func findFlagAnywhere(commands []*cli.Command, dashed string) cli.Flag {
	for command := range everyCommand(commands) {
		if flag := findFlag(command, dashed); flag != nil {
			return flag
		}
	}
	return nil
}

func everyCommand(commands []*cli.Command) iter.Seq[*cli.Command] {
	var all []*cli.Command
	for _, command := range commands {
		all = slices.AppendSeq(append(all, command), everyCommand(command.Subcommands))
	}
	return slices.Values(all)
}

func commandNames(commands []*cli.Command) string {
	names := make([]string, len(commands))
	for i, command := range commands {
		names[i] = command.Name
	}
	return strings.Join(names, ", ")
}

// countArguments holds a command to its ArgsUsage, such as "TOPIC [FILE]".
func countArguments(c *cli.Context) error {
	if len(c.Command.Subcommands) > 0 {
		return nil
	}
	wanted := strings.Fields(c.Command.ArgsUsage)
	usage := strings.Join(slices.Concat([]string{c.Command.HelpName}, wanted, []string{"[flags]"}), " ")
	switch given := c.NArg(); {
	case given > len(wanted):
		return usagef("the argument %q is one too many; write %s", c.Args().Get(len(wanted)), usage)
	case given < len(wanted) && !strings.HasPrefix(wanted[given], "["):
		return usagef("%s is missing; write %s", wanted[given], usage)
	}
	return nil
}

// explainFlagError spells a flag as the help does: package flag writes one dash.
func explainFlagError(_ *cli.Context, err error, _ bool) error {
	return usageError(strings.NewReplacer("for flag -b:", "for -b:", "for flag -", "for --", "for -", "for --").Replace(err.Error()))
}
