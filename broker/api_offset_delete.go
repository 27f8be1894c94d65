package broker

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) offsetDeleteAPI() wire.API { return wire.Handle(0, 0, h.offsetDelete) }

func (h *handlers) offsetDelete(ctx context.Context, r *wire.Request, req *kmsg.OffsetDeleteRequest) (wire.Reply, error) {
	var refused []kmsg.OffsetDeleteResponseTopic
	req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.OffsetDeleteRequestTopic) bool {
		if h.authorize(r, auth.Read, auth.Topic(t.Topic)) == nil {
			return false
		}
		topic := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.TopicAuthorizationFailed.Code})
		}
		refused = append(refused, topic)
		return true
	})
	var resp *kmsg.OffsetDeleteResponse
	if err := h.inGroup(ctx, r, auth.Delete, req.Group, func(m *group.Machine, t *statelog.Turn) { resp = m.DeleteOffsets(t, req) }); err != nil {
		resp = &kmsg.OffsetDeleteResponse{ErrorCode: h.code(r, err)}
	}
	if resp.ErrorCode == 0 {
		resp.Topics = append(refused, resp.Topics...)
	}
	r.Failed(resp.ErrorCode)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			r.Failed(p.ErrorCode)
		}
	}
	return wire.Reply{Body: resp}, nil
}
