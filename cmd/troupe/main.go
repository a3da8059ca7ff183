// Command troupe runs Troupe brokers, and is a small Kafka client for looking
// at them. It turns flags into calls and results into text; it holds no broker
// logic. docs/cli.md describes its commands, flags and JSON.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
)

const (
	exitFailure = 1
	exitUsage   = 2

	// signalEcho is how long a signal counts as a copy of the first. Programs
	// such as timeout(1) signal both their child and its process group.
	signalEcho = 250 * time.Millisecond
)

func main() {
	ctx, interrupt := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		awaitInsistence(signals, interrupt)
		fmt.Fprintln(os.Stderr, "troupe: stopped at once by a second signal")
		os.Exit(exitFailure)
	}()
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// awaitInsistence calls interrupt at the first signal, and returns at the second.
func awaitInsistence(signals <-chan os.Signal, interrupt func()) {
	<-signals
	first := time.Now()
	interrupt()
	for range signals {
		if time.Since(first) > signalEcho {
			return
		}
	}
}

// run carries out one command line and returns its exit status. The end of ctx
// asks the command to stop cleanly.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if slices.Equal(args, []string{"--version"}) {
		fmt.Fprintln(stdout, "troupe", thisBuild().Version)
		return 0
	}
	app := newApp()
	app.Reader, app.Writer, app.ErrWriter = stdin, stdout, stderr
	args, err := arrange(app.Commands, args)
	if err == nil {
		err = app.RunContext(ctx, append([]string{app.Name}, args...))
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "troupe:", printable(err.Error()))
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailure
}

func newApp() *cli.App {
	app := &cli.App{
		Name:      "troupe",
		HelpName:  "troupe",
		Usage:     "a message broker that speaks the Kafka protocol",
		UsageText: "troupe COMMAND [flags]\ntroupe --version",
		Commands: []*cli.Command{
			devCommand(), serveCommand(), demoCommand(), traceCommand(), whyCommand(),
			topicCommand(), produceCommand(), consumeCommand(), groupCommand(), transactionCommand(), clusterCommand(),
			userCommand(), aclCommand(), faultCommand(), versionCommand(), completionCommand(),
		},
		HideHelpCommand: true,
		// Commas belong to values, as in cleanup.policy=compact,delete.
		SliceFlagSeparator: "\n",
		// The default handler would call os.Exit.
		ExitErrHandler: func(*cli.Context, error) {},
	}
	for command := range everyCommand(app.Commands) {
		command.HideHelpCommand = true
		command.OnUsageError = explainFlagError
		if command.Before == nil {
			command.Before = countArguments
		}
	}
	return app
}
