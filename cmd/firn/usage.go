package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/firnlog/firn/internal/setting"
)

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
}

// flagError blames a misspelt command rather than its flags, which no group knows.
func flagError(cmd *cobra.Command, err error) error {
	if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 {
		return cmd.RunE(cmd, words)
	}
	return usageError(cmd, err)
}

// group makes parent hold commands. Alone it prints its help.
func group(parent *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	parent.AddCommand(commands...)
	parent.Args = cobra.ArbitraryArgs
	parent.DisableFlagsInUseLine = true
	parent.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var names []string
		for _, c := range commands {
			names = append(names, c.Name())
		}
		return usageError(cmd, fmt.Errorf("unknown command %q: the nearest is %q", args[0], setting.Nearest(args[0], names)))
	}
	return parent
}

// arguments allows from least to most. The first, if any, is a topic.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, errors.New("name a topic"))
		case len(args) > most:
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}
