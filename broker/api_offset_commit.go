package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/catalog"
)

// Version 0 once meant ZooKeeper. Here it reaches the same offsets as the others.
func (h *handlers) offsetCommitAPI() wire.API { return wire.Handle(0, 10, h.offsetCommit) }

func (h *handlers) offsetCommit(ctx context.Context, r *wire.Request, req *kmsg.OffsetCommitRequest) (wire.Reply, error) {
	resp := h.commitReadable(r, h.authorize(r, auth.Read, auth.Group(req.Group)), req, func() (resp *kmsg.OffsetCommitResponse, err error) {
		err = h.groups.do(ctx, req.Group, func(m *group.Machine, t *statelog.Turn) { resp = m.Commit(t, req) })
		return resp, err
	})
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			r.Failed(p.ErrorCode)
		}
	}
	return wire.Reply{Body: resp}, nil
}

// commitReadable takes the topics that the caller may not read out of req, and answers
// for those and for what commit makes of the rest. If denied is set, it answers for all.
func (h *handlers) commitReadable(r *wire.Request, denied error, req *kmsg.OffsetCommitRequest, commit func() (*kmsg.OffsetCommitResponse, error)) *kmsg.OffsetCommitResponse {
	if denied != nil {
		return group.CommitResponse(req, h.code(r, denied))
	}
	var refused []kmsg.OffsetCommitResponseTopic
	req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.OffsetCommitRequestTopic) bool {
		// An id that is unknown now may be that of a forbidden topic by the time of the commit.
		err := h.keyedTopicFor(r, auth.Read, topicKey{t.Topic, t.TopicID}).err
		if err == nil || errors.Is(err, catalog.ErrUnknownTopic) || !h.guard.Enforcing() {
			return false
		}
		refused = append(refused, group.CommitResponse(&kmsg.OffsetCommitRequest{Topics: []kmsg.OffsetCommitRequestTopic{t}}, h.code(r, err)).Topics...)
		return true
	})
	resp, err := commit()
	if err != nil {
		resp = group.CommitResponse(req, h.code(r, err))
	}
	resp.Topics = append(refused, resp.Topics...)
	return resp
}
