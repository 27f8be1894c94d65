package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) offsetForLeaderEpochAPI() wire.API {
	return wire.Handle(0, 4, h.offsetForLeaderEpoch)
}

// offsetForLeaderEpoch tells a consumer where an epoch ended, from which it
// learns whether the records that it read in that epoch are still the log's.
func (h *handlers) offsetForLeaderEpoch(_ context.Context, r *wire.Request, req *kmsg.OffsetForLeaderEpochRequest) (wire.Reply, error) {
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, t := range req.Topics {
		topic := h.topicByName(t.Topic)
		if !h.may(r, auth.ClusterAction, auth.Cluster) {
			topic = h.topicFor(r, auth.Describe, t.Topic)
		}
		results := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic, Partitions: results})
		for i, p := range t.Partitions {
			result := &results[i]
			result.Default()
			result.Partition = p.Partition
			l, err := h.log(topic, p.Partition, p.CurrentLeaderEpoch)
			if result.ErrorCode = h.code(r, err); err == nil && p.LeaderEpoch != anyEpoch {
				result.LeaderEpoch, result.EndOffset = l.EpochEnd(p.LeaderEpoch)
			}
		}
	}
	return wire.Reply{Body: resp}, nil
}
