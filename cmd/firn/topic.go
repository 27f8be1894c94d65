package main

import "github.com/spf13/cobra"

func newTopicCommand(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:     "topic",
		Aliases: []string{"topics"},
		Short:   "Create, list, describe and delete topics",
		Example: `  firn topic create users -c cleanup.policy=compact
  firn topic describe users`,
	}, newTopicCreateCommand(p), newTopicListCommand(p), newTopicDescribeCommand(p), newTopicDeleteCommand(p))
}
