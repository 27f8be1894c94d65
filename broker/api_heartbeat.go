package broker

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) heartbeatAPI() wire.API { return wire.Handle(0, 4, h.heartbeat) }

func (h *handlers) heartbeat(ctx context.Context, r *wire.Request, req *kmsg.HeartbeatRequest) (wire.Reply, error) {
	resp := kmsg.NewPtrHeartbeatResponse()
	err := h.inGroup(ctx, r, auth.Read, req.Group, func(m *group.Machine, t *statelog.Turn) { resp.ErrorCode = m.Heartbeat(t, req) })
	// No session runs during a load, so the member may as well carry on.
	if err != nil && !errors.Is(err, statelog.ErrLoading) {
		resp.ErrorCode = h.code(r, err)
	}
	r.Failed(resp.ErrorCode)
	return wire.Reply{Body: resp}, nil
}
