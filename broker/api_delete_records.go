package broker

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) deleteRecordsAPI() wire.API { return wire.Handle(0, 2, h.deleteRecords) }

// parallelTrims is how many partitions of one request write their manifests at once.
const parallelTrims = 64

// deleteRecords answers once each new start is in the bucket. The bytes below
// it are deleted in the background.
func (h *handlers) deleteRecords(ctx context.Context, r *wire.Request, req *kmsg.DeleteRecordsRequest) (wire.Reply, error) {
	ctx, cancel := withTimeout(ctx, req.TimeoutMillis)
	defer cancel()

	var trims errgroup.Group
	trims.SetLimit(parallelTrims)
	resp := kmsg.NewPtrDeleteRecordsResponse()
	asked := trimsOf(req)
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		topic, offsets := h.topicFor(r, auth.Delete, name), asked[name]
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(offsets))
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: name, Partitions: results})
		for i, partition := range slices.Sorted(maps.Keys(offsets)) {
			trims.Go(func() error {
				start, err := h.trim(ctx, topic, partition, offsets[partition])
				results[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: partition, LowWatermark: start, ErrorCode: h.code(r, err)}
				return nil
			})
		}
	}
	return wire.Reply{Body: resp}, trims.Wait()
}

// trimsOf returns the offsets of req by topic and partition. As in Kafka, a
// partition that is named twice takes its last.
func trimsOf(req *kmsg.DeleteRecordsRequest) map[string]map[int32]int64 {
	asked := make(map[string]map[int32]int64)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			if asked[t.Topic] == nil {
				asked[t.Topic] = make(map[int32]int64)
			}
			asked[t.Topic][p.Partition] = p.Offset
		}
	}
	return asked
}

// trim returns the partition's start, which never falls, or -1 with an error.
func (h *handlers) trim(ctx context.Context, topic topicRef, partition int32, offset int64) (start int64, err error) {
	l, err := h.log(topic, partition, anyEpoch)
	switch {
	case err != nil:
		return -1, err
	case reserved(topic.Name):
		return -1, kerr.InvalidTopicException
	case l.Config().Compact && !l.Config().Delete:
		return -1, kerr.PolicyViolation
	}
	// Records that acks=1 has acknowledged may not be synced yet.
	if err := l.Pending().Wait(ctx); err != nil {
		return -1, err
	}
	if offset == latest {
		offset = l.Offsets().End
	}
	if err := l.Trim(ctx, offset); err != nil {
		return -1, err
	}
	return l.Offsets().Start, nil
}
