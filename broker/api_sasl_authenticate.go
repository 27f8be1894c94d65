package broker

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) saslAuthenticateAPI() wire.API { return wire.Handle(0, 2, h.saslAuthenticate) }

func (h *handlers) saslAuthenticate(ctx context.Context, r *wire.Request, req *kmsg.SASLAuthenticateRequest) (wire.Reply, error) {
	l, resp := &stateOf(r).login, kmsg.NewPtrSASLAuthenticateResponse()
	switch {
	case l.exchange == nil && (r.Peer.Stranger || l.expired()):
		return wire.Reply{}, fmt.Errorf("%w: it sent a token before its handshake", wire.ErrLogin)
	case l.exchange == nil:
		resp.ErrorCode, resp.ErrorMessage = h.explain(r, refuse(kerr.IllegalSaslState, "no login is under way"))
		return wire.Reply{Body: resp}, nil
	}
	var err error
	if resp.SASLAuthBytes, err = l.step(ctx, r.Peer, req.SASLAuthBytes); err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.code(r, kerr.SaslAuthenticationFailed), message(err)
	} else if l.exchange == nil {
		resp.SessionLifetimeMillis = l.port.door.SASL.MaxSession.Milliseconds()
	}
	return wire.Reply{Body: resp, Last: err}, nil
}
