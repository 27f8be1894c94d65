package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firnlog/firn/internal/adminapi"
)

func newStatusCommand(p *process) *cobra.Command {
	var f adminFlags
	cmd := &cobra.Command{
		Use:   "status [TOPIC]",
		Short: "Show the brokers, the controller, and what is blocked",
		Long: `Show the brokers, the controller, each topic's durability, and every partition that
is blocked, with the reason. With a TOPIC, show each of its partitions.`,
		Example: "  firn status\n  firn status events --admin 127.0.0.1:9193",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			call := adminCall{method: http.MethodGet, path: adminapi.StatusPath, patience: receiptPatience}
			if len(args) > 0 {
				call.path += "?topic=" + url.QueryEscape(args[0])
			}
			var status adminapi.Status
			if err := f.call(cmd.Context(), call, &status); err != nil {
				return err
			}
			if f.asJSON {
				return printJSON(p.stdout, status)
			}
			return printStatus(p.stdout, status, len(args) > 0)
		},
	}
	f.register(cmd, p)
	return cmd
}

func printStatus(w io.Writer, s adminapi.Status, oneTopic bool) error {
	t := newTable(w)
	t.row("Cluster", s.ClusterID)
	t.row("Controller", fmt.Sprint("node ", s.Controller))
	if s.Etcd != "" {
		t.row("etcd", fmt.Sprintf("%s, as node %d sees it", s.Etcd, s.Node))
	}
	t.row()
	if len(s.Brokers) > 0 { // which takes DESCRIBE on the cluster
		t.row("NODE", "ADDRESS", "RACK", "STATE", "PARTITIONS")
		for _, b := range s.Brokers {
			t.row(b.Node, printable(b.Address), printable(b.Rack), b.State, b.Leads)
		}
		t.row()
	}
	if oneTopic {
		printPartitionStatus(t, s.Partitions)
	} else {
		printTopicStatus(t, s.Partitions)
	}
	if notes := troubles(s.Partitions); len(notes) > 0 {
		t.row("\n" + strings.Join(notes, "\n"))
	}
	return t.Flush()
}

func troubles(partitions []adminapi.PartitionStatus) (notes []string) {
	copies := map[int32]int{}
	for _, p := range partitions {
		if p.Blocked != "" {
			notes = append(notes, fmt.Sprintf("%s-%d is blocked: %s", p.Topic, p.Partition, printable(p.Blocked)))
		}
		for _, node := range p.CopiesOn {
			copies[node]++
		}
	}
	for _, node := range slices.Sorted(maps.Keys(copies)) {
		notes = append(notes, fmt.Sprintf("Node %d may still have old records of %s, so erasures and deadlines wait for it: start it, or run 'firn erasures --write-off %[1]d'",
			node, count(copies[node], "partition")))
	}
	return notes
}

func printPartitionStatus(t table, partitions []adminapi.PartitionStatus) {
	t.row("PARTITION", "LEADER", "FACTOR", "DURABILITY", "START", "LOCAL FROM", "UPLOADED TO", "END")
	for _, p := range partitions {
		if o := p.Offsets; o != nil {
			t.row(p.Partition, p.Leader, p.ReplicationFactor, p.Durability, o.Start, o.LocalStart, o.Uploaded, o.End)
		} else {
			t.row(p.Partition, "none", p.ReplicationFactor, p.Durability, "-", "-", "-", "-")
		}
	}
}

func printTopicStatus(t table, partitions []adminapi.PartitionStatus) {
	t.row("TOPIC", "PARTITIONS", "FACTOR", "DURABILITY", "BLOCKED")
	for len(partitions) > 0 {
		first, n, blocked := partitions[0], 0, 0
		var factor, durability any = first.ReplicationFactor, first.Durability
		for ; n < len(partitions) && partitions[n].Topic == first.Topic; n++ {
			p := partitions[n]
			if p.ReplicationFactor != first.ReplicationFactor {
				factor = "mixed"
			}
			if p.Durability != first.Durability {
				durability = "mixed"
			}
			if p.Blocked != "" {
				blocked++
			}
		}
		t.row(first.Topic, n, factor, durability, blocked)
		partitions = partitions[n:]
	}
}
