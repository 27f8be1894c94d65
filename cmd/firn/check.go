package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/firnlog/firn/internal/storage/compaction/audit"
)

const defaultGrace = 15 * time.Minute

type checkReport struct {
	Sound bool `json:"sound"`
	*audit.Checked
}

func newCheckCommand(p *process) *cobra.Command {
	var (
		f     bucketFlags
		grace time.Duration
	)
	cmd := &cobra.Command{
		Use:   "check --bucket URL",
		Short: "Verify a bucket: manifests, journals, checksums, key indexes and orphans",
		Long: `Read every object that a manifest names or a journal needs, verify its checksums and its key
index, and account for all other objects. It only reads, and needs no broker; any may be running.

It exits 0 if the bucket is sound, 1 if it is not, and 2 if something could not be read.`,
		Example: `  firn check --bucket s3://my-bucket/firn
  firn check --bucket file://$PWD/firn-data/bucket --json`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if grace < 0 {
				return usageError(cmd, errors.New("--grace is negative"))
			}
			bucket, err := f.open(cmd)
			if err != nil {
				return err
			}
			checked, err := audit.Check(cmd.Context(), bucket, audit.Options{Grace: grace, Progress: auditProgress(p.stderr)})
			if err != nil {
				return err
			}
			report := checkReport{checked.Faults == 0 && checked.Failed == 0, checked}
			if f.asJSON {
				err = printJSON(p.stdout, report)
			} else {
				err = report.print(p.stdout)
			}
			if err = cmp.Or(err, incomplete(checked.Coverage)); err == nil && !report.Sound {
				return exitNo
			}
			return err
		},
	}
	f.register(cmd)
	cmd.Flags().DurationVar(&grace, "grace", defaultGrace, "the `TIME` that a running broker may take to commit an object, before it is an orphan")
	return cmd
}

func (r checkReport) print(w io.Writer) error {
	t := newTable(w)
	if len(r.Findings) > 0 {
		t.row("FINDING", "PARTITION", "OBJECT", "DETAIL")
		for _, f := range r.Findings {
			partition := "-"
			if f.Topic != "" {
				partition = fmt.Sprintf("%s-%d", f.Topic, f.Partition)
			}
			t.row(f.Kind, partition, printable(f.Name), f.Detail)
		}
		t.row()
	}
	printFailures(t, r.Coverage)
	verdict := "The bucket is sound"
	if r.Faults > 0 {
		verdict = "The bucket has " + count(r.Faults, "fault")
	} else if r.Failed > 0 {
		verdict = "The check is incomplete"
	}
	t.row(fmt.Sprintf("%s: read %s, %s, in %s.", verdict, count(r.Read.Objects, "object"), size(r.Read.Bytes), count(r.Partitions, "partition")))
	return t.Flush()
}
