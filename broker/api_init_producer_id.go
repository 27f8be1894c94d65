package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) initProducerIDAPI() wire.API { return wire.Handle(0, 5, h.initProducerID) }

// initProducerID gives an idempotent producer a new id, also when it has one
// already: only a transactional id has its epoch raised by the broker.
func (h *handlers) initProducerID(ctx context.Context, r *wire.Request, req *kmsg.InitProducerIDRequest) (wire.Reply, error) {
	resp := kmsg.NewPtrInitProducerIDResponse()
	id, err := h.nextProducerID(ctx, req)
	if err != nil {
		resp.ErrorCode, resp.ProducerEpoch = h.code(r, err), -1
	} else {
		resp.ProducerID = id
	}
	return wire.Reply{Body: resp}, nil
}

func (h *handlers) nextProducerID(ctx context.Context, req *kmsg.InitProducerIDRequest) (int64, error) {
	switch {
	case req.TransactionalID != nil && *req.TransactionalID == "", (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		return 0, kerr.InvalidRequest
	case req.TransactionalID != nil:
		h.warn("refused a producer with a transactional.id: transactions are not supported")
		return 0, kerr.UnsupportedVersion
	}
	ctx, cancel := context.WithTimeout(ctx, minTimeout)
	defer cancel()
	id, err := h.store.NextProducerID(ctx)
	if err != nil {
		h.warn("cannot reserve producer ids", "error", err)
		return 0, kerr.CoordinatorLoadInProgress // which every client retries
	}
	return id, nil
}
