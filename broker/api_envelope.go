package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/peer"
	"github.com/firnlog/firn/broker/internal/wire"
)

// peerAPIs lists what the brokers of a cluster ask each other through. As between
// Kafka's, what is in an Envelope is their own affair.
func (h *handlers) peerAPIs() []wire.API {
	if h.cluster.Alone() {
		return nil
	}
	return []wire.API{wire.Handle(0, 0, h.envelope)}
}

func (h *handlers) envelope(ctx context.Context, r *wire.Request, req *kmsg.EnvelopeRequest) (wire.Reply, error) {
	if l := &stateOf(r).login; l.broker == nil || !l.broker.Known() {
		return h.meetBroker(r, l, req.RequestData), nil
	}
	r.WillWait()
	answer, err := h.cluster.Answer(ctx, req.RequestData)
	if err == nil {
		return wire.Reply{Body: &kmsg.EnvelopeResponse{ResponseData: answer}}, nil
	}
	// These two keep their meaning, for the asker to put in its own client's terms.
	code := kafkaError(r.Key, r.Version, err)
	for _, kept := range []*kerr.Error{kerr.ProducerFenced, kerr.TransactionAbortable} {
		if errors.Is(err, kept) {
			code = kept
		}
	}
	r.Failed(code.Code)
	return wire.Reply{Body: &kmsg.EnvelopeResponse{ErrorCode: code.Code, ResponseData: []byte(*message(err))}}, nil
}

// meetBroker answers the Envelopes with which a broker proves that it is one. No user
// can stand in for that, whatever its ACLs.
func (h *handlers) meetBroker(r *wire.Request, l *login, payload []byte) wire.Reply {
	if l.broker == nil {
		l.broker = &peer.Host{Secret: h.store.Catalog().Secret[:], TLS: r.Peer.TLS}
	}
	answer, err := l.broker.Meet(payload)
	if err != nil {
		refusal := &kmsg.EnvelopeResponse{ErrorCode: h.code(r, kerr.ClusterAuthorizationFailed)}
		return wire.Reply{Body: refusal, Last: fmt.Errorf("%w: it sent an Envelope, and %w", wire.ErrLogin, err)}
	}
	r.Peer.Stranger = !l.broker.Known()
	return wire.Reply{Body: &kmsg.EnvelopeResponse{ResponseData: answer}}
}
