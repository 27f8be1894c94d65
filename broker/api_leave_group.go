package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) leaveGroupAPI() wire.API { return wire.Handle(0, 5, h.leaveGroup) }

const firstLeaveWithBatch = 3

func (h *handlers) leaveGroup(ctx context.Context, r *wire.Request, req *kmsg.LeaveGroupRequest) (wire.Reply, error) {
	if req.Version < firstLeaveWithBatch {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	var resp *kmsg.LeaveGroupResponse
	if err := h.inGroup(ctx, r, auth.Read, req.Group, func(m *group.Machine, t *statelog.Turn) { resp = m.Leave(t, req) }); err != nil {
		resp = &kmsg.LeaveGroupResponse{ErrorCode: h.code(r, err)}
	}
	r.Failed(resp.ErrorCode)
	for _, member := range resp.Members {
		r.Failed(member.ErrorCode)
		if req.Version < firstLeaveWithBatch {
			resp.ErrorCode = member.ErrorCode
		}
	}
	return wire.Reply{Body: resp}, nil
}
