package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/catalog"
)

// maxErrorBytes bounds the body of a refusal.
const maxErrorBytes = 64 << 10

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
	var (
		admin  string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "compact TOPIC",
		Short: "Roll, upload and compact a topic now",
		Long: `Close and upload each partition's open segment, apply retention, compact, and
delete what was replaced. It waits until all is done, and reports progress on stderr.`,
		Example: "  firn compact users",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := compact(cmd.Context(), admin, args[0], p.stderr)
			if err != nil {
				return err
			}
			if asJSON {
				return cmp.Or(printJSON(p.stdout, report), report.failure())
			}
			return cmp.Or(report.print(p.stdout), report.failure())
		},
	}
	cmd.Flags().StringVar(&admin, "admin", defaultAdmin, "the `HOST:PORT` of the broker's admin API")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func compact(ctx context.Context, admin, topic string, progress io.Writer) (*compactReport, error) {
	if err := catalog.CheckName(topic); err != nil {
		return nil, err
	}
	body, err := postAdmin(ctx, admin, adminapi.CompactPath(topic))
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()

	report := &compactReport{Topic: topic}
	for events := json.NewDecoder(body); ; {
		var e adminapi.CompactEvent
		switch err := events.Decode(&e); {
		case err != nil:
			return nil, fmt.Errorf("the answer from %s broke off (%s); check the broker's log, and run this again", admin, cause(err))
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

// postAdmin returns the body of a 200 answer, for the caller to close.
func postAdmin(ctx context.Context, admin, path string) (io.ReadCloser, error) {
	address := strings.TrimSuffix(strings.TrimPrefix(admin, "http://"), "/")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+path, nil)
	if _, _, portErr := net.SplitHostPort(address); err != nil || portErr != nil {
		return nil, fmt.Errorf("--admin is %q; want HOST:PORT, such as %s", admin, defaultAdmin)
	}
	transport := &http.Transport{
		DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
		ResponseHeaderTimeout: 2 * connectTimeout, // the work itself may take hours
		DisableKeepAlives:     true,
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("no admin API answers at %s (%s); start a broker with 'firn serve', or check --admin", admin, cause(err))
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	var refused adminapi.Error
	if json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&refused) != nil || refused.Error == "" {
		return nil, fmt.Errorf("%s answered %q, and not as Firn's admin API does; check --admin", admin, resp.Status)
	}
	return nil, errors.New(refused.Error)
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
