package broker

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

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
