package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) offsetDeleteAPI() wire.API { return wire.Handle(0, 0, h.offsetDelete) }

func (h *handlers) offsetDelete(ctx context.Context, r *wire.Request, req *kmsg.OffsetDeleteRequest) (wire.Reply, error) {
	var resp *kmsg.OffsetDeleteResponse
	if err := h.groups.do(ctx, req.Group, func(m *group.Machine, t *statelog.Turn) { resp = m.DeleteOffsets(t, req) }); err != nil {
		resp = &kmsg.OffsetDeleteResponse{ErrorCode: h.code(r, err)}
	}
	r.Failed(resp.ErrorCode)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			r.Failed(p.ErrorCode)
		}
	}
	return wire.Reply{Body: resp}, nil
}
