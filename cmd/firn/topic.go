package main

import "github.com/spf13/cobra"

// topicConfigVariable stands in for --config here, since FIRN_CONFIG is the broker's file.
const topicConfigVariable = "FIRN_TOPIC_CONFIG"

func newTopicCommand(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:     "topic",
		Aliases: []string{"topics"},
		Short:   "Create, list, describe, alter and delete topics",
		Example: `  firn topic create users -c cleanup.policy=compact
  firn topic describe users`,
	}, newTopicCreateCommand(p), newTopicListCommand(p), newTopicDescribeCommand(p), newTopicAlterCommand(p), newTopicDeleteCommand(p))
}
