package broker

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
)

// After version 0 the tokens travel bare. librdkafka wants to see that version
// before it will use SASL at all.
func (h *handlers) saslHandshakeAPI() wire.API { return wire.Handle(0, 1, h.saslHandshake) }

func (h *handlers) saslHandshake(_ context.Context, r *wire.Request, req *kmsg.SASLHandshakeRequest) (wire.Reply, error) {
	l, resp := &stateOf(r).login, kmsg.NewPtrSASLHandshakeResponse()
	fail := func(code *kerr.Error, why string) (wire.Reply, error) {
		resp.ErrorCode = h.code(r, code)
		return wire.Reply{Body: resp, Last: fmt.Errorf("%w: %s", wire.ErrLogin, why)}, nil
	}
	switch {
	case l.exchange != nil:
		return fail(kerr.IllegalSaslState, "it began a login in the middle of another")
	case !r.Peer.Stranger && l.expires.IsZero(): // there is no SASL here, or nothing to renew
		resp.ErrorCode = h.code(r, kerr.IllegalSaslState)
		return wire.Reply{Body: resp}, nil
	}
	resp.SupportedMechanisms = l.port.door.SASL.Mechanisms
	if l.exchange = l.port.door.Begin(req.Mechanism); l.exchange == nil {
		return fail(kerr.UnsupportedSaslMechanism, fmt.Sprintf("the listener %s does not offer %.40q", l.port.name, req.Mechanism))
	}
	if l.mechanism = req.Mechanism; req.Version == 0 {
		r.Peer.OnToken = func(ctx context.Context, token []byte) ([]byte, error) { return l.step(ctx, r.Peer, token) }
	}
	return wire.Reply{Body: resp}, nil
}
