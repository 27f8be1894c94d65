package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		if advice := flagAdvice(cmd, unknown.GetSpecifiedName()); advice != "" {
			err = fmt.Errorf("%w: %s", err, advice)
		}
	}
	return usageError(cmd, err)
}

// flagAdvice says what to write for a flag that is misspelt, or is one of Kafka's tools.
func flagAdvice(cmd *cobra.Command, name string) string {
	has := func(flag string) bool { return cmd.Flags().Lookup(flag) != nil }
	var address string
	switch {
	case has("etcd"):
		address = "a cluster takes --etcd"
	case has("admin"):
		address = "name the broker's admin port with --admin"
	case has("bucket"):
		address = "name the bucket with --bucket"
	case has("brokers"), cmd.Name() == "topic":
		address = "name a broker with --brokers"
	}
	switch {
	case name == "zookeeper":
		return strings.TrimSuffix("Firn has no ZooKeeper; "+address, "; ")
	case name == "bootstrap-server", name == "broker-list", name == "brokers":
		return address
	case name == "topic" && strings.Contains(cmd.Use, "TOPIC"):
		return "name the topic with no flag before it"
	case name == "from-beginning" && has("offset"):
		return "that is the default"
	}
	for _, sub := range cmd.Commands() {
		if sub.Name() == name {
			return fmt.Sprintf("write '%s'", sub.CommandPath())
		}
	}
	var alike []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if strings.HasPrefix(name, f.Name[:1]) {
			alike = append(alike, f.Name)
		}
	})
	if len(alike) == 0 {
		return ""
	}
	return "the nearest is --" + setting.Nearest(name, alike)
}

// checkHelpTopic refuses 'firn help' of a misspelt command, which cobra answers with its group's help.
func checkHelpTopic(root *cobra.Command, words []string) error {
	cmd, rest, err := root.Find(words)
	if err == nil && cmd.HasSubCommands() && len(rest) > 0 && rest[0] != "help" {
		return cmd.RunE(cmd, rest)
	}
	return err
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
