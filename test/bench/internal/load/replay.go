package load

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/record"
)

// A Replay reads a partition from an offset until it has reached another, and
// returns how many records it got.
type Replay func(ctx context.Context, t Topic, partition int32, from, to int64) (records int, err error)

// ReplayUndecoded is a Replay that fetches as clients do by default, 1 MiB at a
// time, and looks only at the batches' headers. It stands in for a consumer on
// another machine.
func ReplayUndecoded(ctx context.Context, t Topic, partition int32, from, to int64) (records int, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	c, err := t.dial(ctx)
	if err != nil {
		return 0, err
	}
	want := kmsg.NewFetchRequestTopicPartition()
	want.Partition, want.PartitionMaxBytes = partition, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MaxWaitMillis, req.MinBytes = fetchVersion, 500, 1
	var request []byte
	for want.FetchOffset = from; want.FetchOffset < to; {
		req.Topics = []kmsg.FetchRequestTopic{{Topic: t.Name, Partitions: []kmsg.FetchRequestTopicPartition{want}}}
		request = frame(request, req)
		if _, err := c.Write(request); err != nil {
			return records, err
		}
		resp := kmsg.FetchResponse{Version: fetchVersion}
		if err := c.receive(&resp); err != nil {
			return records, err
		}
		got := resp.Topics[0].Partitions[0]
		if err := kerr.ErrorForCode(got.ErrorCode); err != nil {
			return records, err
		}
		// Kafka may end with a part of a batch.
		for b, rest, err := record.Cut(got.RecordBatches); err == nil; b, rest, err = record.Cut(rest) {
			records, want.FetchOffset = records+b.Count(), b.NextOffset()
		}
	}
	return records, nil
}
