package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/broker/internal/wire"
)

// Version 5 would promise the newer transaction protocol.
func (h *handlers) endTxnAPI() wire.API { return wire.Handle(0, 4, h.endTxn) }

func (h *handlers) endTxn(ctx context.Context, r *wire.Request, req *kmsg.EndTxnRequest) (wire.Reply, error) {
	resp := kmsg.NewPtrEndTxnResponse()
	if err := h.authorize(r, auth.Write, auth.Transactional(req.TransactionalID)); err != nil {
		resp.ErrorCode = h.code(r, err)
		return wire.Reply{Body: resp}, nil
	}
	var verdict error
	err := h.transactions.do(ctx, req.TransactionalID, func(m *txn.Machine, t *statelog.Turn) {
		verdict = m.End(t, req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, req.Commit)
	})
	resp.ErrorCode = h.code(r, cmp.Or(err, verdict))
	return wire.Reply{Body: resp}, nil
}
