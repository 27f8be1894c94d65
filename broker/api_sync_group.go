package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) syncGroupAPI() wire.API { return wire.Handle(0, 5, h.syncGroup) }

func (h *handlers) syncGroup(ctx context.Context, r *wire.Request, req *kmsg.SyncGroupRequest) (wire.Reply, error) {
	reply, err := h.awaitGroup(ctx, r, req.Group, func(m *group.Machine, t *statelog.Turn, caller statelog.Caller) {
		m.Sync(t, caller, req)
	})
	if err != nil {
		return wire.Reply{Body: &kmsg.SyncGroupResponse{ErrorCode: h.code(r, err)}}, nil
	}
	resp := reply.(*kmsg.SyncGroupResponse)
	r.Failed(resp.ErrorCode)
	return wire.Reply{Body: resp}, nil
}
