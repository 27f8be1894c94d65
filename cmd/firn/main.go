// Command firn is a Kafka-protocol broker whose log lives in an S3 bucket,
// and the tools to use one.
//
// Results go to stdout; logs, progress and errors to stderr. An error exits 2.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

const exitError = 2

// An exitCode ends a command that has printed its answer, and has no error to report.
type exitCode int

const (
	exitNo     exitCode = 1
	exitNotYet exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

// A process is what a command gets from the operating system.
type process struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	onTerminal     bool // stdout is one
	getenv         func(name string) string
	// catchSignals sends requests to stop to a channel, instead of dying of them.
	catchSignals func(chan<- os.Signal)
}

func main() {
	if limit, found := softMemoryLimit(os.DirFS("/")); found && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit)
	}
	stdout, err := os.Stdout.Stat()
	os.Exit(run(context.Background(), os.Args[1:], &process{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv,
		onTerminal:   err == nil && stdout.Mode()&os.ModeCharDevice != 0,
		catchSignals: catchSignals,
	}))
}

// run runs one command line and returns its exit code.
func run(ctx context.Context, args []string, p *process) int {
	root := newRootCommand(p)
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	if err := root.ExecuteContext(ctx); err != nil {
		if code, ok := errors.AsType[exitCode](err); ok {
			return int(code)
		}
		fmt.Fprintln(p.stderr, "firn:", strings.ReplaceAll(err.Error(), "\n", "; "))
		return exitError
	}
	return 0
}

func newRootCommand(p *process) *cobra.Command {
	root := group(&cobra.Command{
		Use:   "firn",
		Short: "A Kafka-protocol broker whose log lives in an S3 bucket",
		Example: `  firn serve
  echo hello | firn produce greetings
  firn consume greetings`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Name() == "help" {
				return checkHelpTopic(cmd.Root(), args)
			}
			return applyVariables(cmd.Flags(), p.getenv)
		},
	},
		newServeCommand(p), newTopicCommand(p), newProduceCommand(p), newConsumeCommand(p),
		newStatusCommand(p), newReadyCommand(p), newCompactCommand(p), newEraseCommand(p), newErasuresCommand(p), newWriteOffCommand(p),
		newFindCommand(p), newCheckCommand(p), newInspectCommand(p), newVersionCommand(p), newCompletionCommand(p),
	)
	root.SetOut(p.stdout)
	root.SetErr(p.stderr)
	root.SetFlagErrorFunc(flagError)
	documentVariables(root)
	return root
}
