package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
)

type consumeFlags struct {
	clientFlags
	recordFormat
	offset    string
	partition int32
	follow    bool
	count     uint64
}

func newConsumeCommand(p *process) *cobra.Command {
	var flags consumeFlags
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, one a line",
		Long: `Print a topic's records, one a line, from the beginning to where it ends now.
Each partition's records come in order. No offsets are committed.`,
		Example: `  firn consume greetings
  firn consume users --keys --offsets
  firn consume events --offset end --follow --json`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			flags.keys = flags.keys || cmd.Flags().Changed("key-separator")
			flags.separator = unescapeTabs(flags.separator)
			return consume(cmd.Context(), p, &flags, args[0])
		},
	}
	flags.register(cmd, p)
	f := cmd.Flags()
	f.StringVarP(&flags.offset, "offset", "o", "beginning", "start each partition at `OFFSET`: beginning, end, a number, or -N for N before the end")
	f.Int32VarP(&flags.partition, "partition", "p", -1, "read only partition `N`; -1 reads all")
	f.BoolVarP(&flags.follow, "follow", "f", false, "wait for new records instead of stopping at the end")
	f.Uint64VarP(&flags.count, "count", "n", 0, "stop after `N` records; 0 is no limit")
	f.BoolVar(&flags.keys, "keys", false, "print each key before its value")
	f.StringVarP(&flags.separator, "key-separator", "K", `\t`, "print `SEP` between key and value; implies --keys")
	f.BoolVar(&flags.offsets, "offsets", false, "start each line with its partition and offset")
	f.StringVar(&flags.null, "null", "null", "print `TEXT` for a missing key and for a tombstone's value")
	f.BoolVar(&flags.json, "json", false, "print one JSON object a record, with its timestamp and headers")
	return cmd
}

func consume(ctx context.Context, p *process, flags *consumeFlags, name string) error {
	from, err := parseOffset(flags.offset)
	if err != nil {
		return err
	}
	c, err := flags.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	r := &topicReader{client: c, name: name, notes: p.stderr, decompressor: kgo.DefaultDecompressor()}
	if err := r.seek(ctx, flags.partition, from, flags.follow); err != nil {
		return err
	}

	out := newRecordPrinter(p.stdout, flags.recordFormat)
	left := cmp.Or(flags.count, math.MaxUint64)
	for left > 0 && !r.done() {
		records, readErr := r.read(ctx)
		records = records[:min(uint64(len(records)), left)]
		left -= uint64(len(records))
		if err := cmp.Or(out.print(records), readErr); err != nil {
			return err
		}
	}
	return nil
}

// An origin is where reading starts: an offset, or a distance back from the end.
type origin struct {
	offset  int64
	fromEnd bool
}

func parseOffset(text string) (origin, error) {
	switch text {
	case "beginning", "start", "earliest":
		return origin{}, nil
	case "end", "latest":
		return origin{fromEnd: true}, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return origin{}, fmt.Errorf("--offset is %q; want beginning, end, an offset, or -N for N before the end", text)
	}
	return origin{n, n < 0}, nil
}

// in returns the first offset that is wanted. It may lie outside s.
func (o origin) in(s span) int64 {
	if o.fromEnd {
		return s.end + o.offset
	}
	return o.offset
}
