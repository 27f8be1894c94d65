package broker

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/broker/internal/wire"
)

// Version 6 would promise two-phase commit.
func (h *handlers) initProducerIDAPI() wire.API { return wire.Handle(0, 5, h.initProducerID) }

// initProducerID gives an idempotent producer a new id, also when it has one
// already: only a transactional id has its epoch raised by the broker.
func (h *handlers) initProducerID(ctx context.Context, r *wire.Request, req *kmsg.InitProducerIDRequest) (wire.Reply, error) {
	var p txn.Producer
	err := h.authorizeProducer(r, req.TransactionalID)
	switch {
	case err != nil:
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		err = kerr.InvalidRequest
	case req.TransactionalID != nil:
		p, err = h.initTransactional(ctx, req)
	default:
		p.ID, err = h.nextProducerID(ctx)
	}
	if err != nil {
		p = txn.NoProducer
	}
	return wire.Reply{Body: &kmsg.InitProducerIDResponse{ErrorCode: h.code(r, err), ProducerID: p.ID, ProducerEpoch: p.Epoch}}, nil
}

func (h *handlers) authorizeProducer(r *wire.Request, transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return h.authorize(r, auth.Write, auth.Transactional(*transactionalID))
	case h.guard.AllowsSomeTopic(stateOf(r).caller, auth.Write):
		return nil
	}
	return h.authorize(r, auth.IdempotentWrite, auth.Cluster)
}

func (h *handlers) initTransactional(ctx context.Context, req *kmsg.InitProducerIDRequest) (txn.Producer, error) {
	asked := txn.Init{
		ID: *req.TransactionalID, TimeoutMs: req.TransactionTimeoutMillis,
		Current: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, Fresh: -1,
	}
	for {
		p, err := h.transactions.await(ctx, asked.ID, func(m *txn.Machine, t *statelog.Turn, caller statelog.Caller) { m.Init(t, caller, asked) })
		if !errors.Is(err, txn.ErrNeedsProducerID) {
			return p, err
		}
		if asked.Fresh, err = h.nextProducerID(ctx); err != nil {
			return p, err
		}
	}
}

func (h *handlers) nextProducerID(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, minTimeout)
	defer cancel()
	id, err := h.store.NextProducerID(ctx)
	if err != nil {
		h.warn("cannot reserve producer ids", "error", err)
		return 0, kerr.CoordinatorLoadInProgress // which every client retries
	}
	return id, nil
}
