package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/catalog"
)

type compactReport struct {
	Topic      string             `json:"topic"`
	Partitions []compactPartition `json:"partitions"`
}

type compactPartition struct {
	Partition int32 `json:"partition"`
	*adminapi.CompactResult
	Error string `json:"error,omitempty"`
}

func newCompactCommand(p *process) *cobra.Command {
	var admin adminFlags
	cmd := &cobra.Command{
		Use:   "compact TOPIC",
		Short: "Roll, upload and compact a topic now",
		Long: `Close and upload each partition's open segment, apply retention, compact, and
delete what was replaced. It waits until all is done, and reports progress on stderr.`,
		Example: "  firn compact users",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := compact(cmd.Context(), &admin, args[0], p.stderr)
			if err != nil {
				return err
			}
			if admin.asJSON {
				return cmp.Or(printJSON(p.stdout, report), report.failure())
			}
			return cmp.Or(report.print(p.stdout), report.failure())
		},
	}
	admin.register(cmd, p)
	return cmd
}

func compact(ctx context.Context, admin *adminFlags, topic string, progress io.Writer) (*compactReport, error) {
	if err := catalog.CheckName(topic); err != nil {
		return nil, err
	}
	body, err := admin.open(ctx, adminCall{method: http.MethodPost, path: adminapi.CompactPath(topic), patience: 2 * connectTimeout})
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()

	report := &compactReport{Topic: topic}
	for events := json.NewDecoder(body); ; {
		var e adminapi.CompactEvent
		switch err := events.Decode(&e); {
		case err != nil:
			return nil, admin.brokeOff(err)
		case e.Finished:
			slices.SortFunc(report.Partitions, func(a, b compactPartition) int { return cmp.Compare(a.Partition, b.Partition) })
			return report, nil
		case e.Partition == nil:
			return nil, fmt.Errorf("compact topic %q: %s", topic, cmp.Or(e.Error, "the answer names no partition"))
		case e.Result != nil || e.Error != "":
			report.Partitions = append(report.Partitions, compactPartition{*e.Partition, e.Result, e.Error})
		case e.Progress != nil && e.Total > 0:
			fmt.Fprintf(progress, "%s-%d: %s %d/%d\n", topic, *e.Partition, e.Stage, e.Done, e.Total)
		case e.Progress != nil:
			fmt.Fprintf(progress, "%s-%d: %s\n", topic, *e.Partition, e.Stage)
		}
	}
}

func (r *compactReport) print(w io.Writer) error {
	t := newTable(w)
	t.row("PARTITION", "RECORDS REMOVED", "BEFORE", "AFTER", "SEGMENTS READ", "WRITTEN", "CLEAN BELOW")
	for _, p := range r.Partitions {
		if p.CompactResult == nil {
			t.row(p.Partition, "failed: "+p.Error)
			continue
		}
		t.row(p.Partition, p.RecordsRemoved, size(p.BytesBefore), size(p.BytesAfter), p.SegmentsRead, p.SegmentsWritten, p.CleanOffset)
	}
	return t.Flush()
}

func (r *compactReport) failure() error {
	for _, p := range r.Partitions {
		if p.Error != "" {
			return fmt.Errorf("compact partition %d of topic %q: %s", p.Partition, r.Topic, p.Error)
		}
	}
	return nil
}
