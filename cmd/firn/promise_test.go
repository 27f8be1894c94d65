package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/testkit/promise"
)

func TestCommandsAndFlagsKeepTheirNames(t *testing.T) {
	var names []string
	eachCommand(newRootCommand(&process{}), func(cmd *cobra.Command) {
		names = append(names, cmd.CommandPath())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			names = append(names, fmt.Sprintf("%s --%s $%s", cmd.CommandPath(), f.Name, variable(f)))
			if f.Shorthand != "" {
				names = append(names, fmt.Sprintf("%s --%s -%s", cmd.CommandPath(), f.Name, f.Shorthand))
			}
		})
	})
	promise.Keep(t, "testdata/promised-flags.txt", names)
}

func TestJSONKeepsItsFields(t *testing.T) {
	promise.Keep(t, "testdata/promised-json.txt", slices.Concat(
		promise.Fields[checkReport]("check"),
		promise.Fields[compactReport]("compact"),
		promise.Fields[jsonRecord]("consume"),
		promise.Fields[findReport]("find"),
		promise.Fields[inspection]("inspect"),
		promise.Fields[topicDescription]("topic-describe"),
		promise.Fields[[]topicSummary]("topic-list"),

		promise.Fields[adminapi.CompactEvent]("api/compact"),
		promise.Fields[erasure.Request]("api/erase"),
		promise.Fields[adminapi.Erasures]("api/erasures"),
		promise.Fields[adminapi.ErasureSummaries]("api/summaries"),
		promise.Fields[adminapi.Error]("api/error"),
		promise.Fields[adminapi.GroupDetail]("api/group"),
		promise.Fields[adminapi.Groups]("api/groups"),
		promise.Fields[adminapi.Partitions]("api/partitions"),
		promise.Fields[adminapi.Status]("api/status"),
		promise.Fields[adminapi.Topics]("api/topics"),
	))
}
