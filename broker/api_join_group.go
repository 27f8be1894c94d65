package broker

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/uid"
)

func (h *handlers) joinGroupAPI() wire.API { return wire.Handle(0, 9, h.joinGroup) }

func (h *handlers) joinGroup(ctx context.Context, r *wire.Request, req *kmsg.JoinGroupRequest) (wire.Reply, error) {
	// The host and the nonce are written as Kafka writes them, for tools that parse them.
	host, _, _ := net.SplitHostPort(r.Peer.Addr.String())
	n := uid.New()
	client := group.Client{ID: r.Peer.ClientID, Host: "/" + host, Nonce: fmt.Sprintf("%x-%x-%x-%x-%x", n[:4], n[4:6], n[6:8], n[8:10], n[10:])}

	memberID := req.MemberID // the wait empties req
	reply, err := h.awaitGroup(ctx, r, req.Group, func(m *group.Machine, t *statelog.Turn, caller statelog.Caller) {
		m.Join(t, caller, client, req)
	})
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		memberID = "" // as in Kafka, this refusal alone does not repeat it
	}
	if err != nil {
		return wire.Reply{Body: group.JoinRefusal(h.code(r, err), memberID)}, nil
	}
	resp := reply.(*kmsg.JoinGroupResponse)
	r.Failed(resp.ErrorCode)
	return wire.Reply{Body: resp}, nil
}
