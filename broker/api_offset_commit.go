package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/wire"
)

// Version 0 once meant ZooKeeper. Here it reaches the same offsets as the others.
func (h *handlers) offsetCommitAPI() wire.API { return wire.Handle(0, 10, h.offsetCommit) }

func (h *handlers) offsetCommit(ctx context.Context, r *wire.Request, req *kmsg.OffsetCommitRequest) (wire.Reply, error) {
	var resp *kmsg.OffsetCommitResponse
	if err := h.groups.do(ctx, req.Group, func(m *group.Machine, t *statelog.Turn) { resp = m.Commit(t, req) }); err != nil {
		resp = group.CommitResponse(req, h.code(r, err))
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			r.Failed(p.ErrorCode)
		}
	}
	return wire.Reply{Body: resp}, nil
}
