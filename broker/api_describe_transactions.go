package broker

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) describeTransactionsAPI() wire.API {
	return wire.Handle(0, 0, h.describeTransactions)
}

func (h *handlers) describeTransactions(ctx context.Context, r *wire.Request, req *kmsg.DescribeTransactionsRequest) (wire.Reply, error) {
	if err := checkNamed(len(req.TransactionalIDs), "transactional ids"); err != nil {
		return wire.Reply{}, err
	}
	// One wait for a coordinator is enough for the whole request.
	ctx, cancel := context.WithTimeout(ctx, minTimeout)
	defer cancel()

	resp := &kmsg.DescribeTransactionsResponse{}
	for id := range distinct(req.TransactionalIDs, func(id string) string { return id }) {
		var d kmsg.DescribeTransactionsResponseTransactionState
		err := h.authorize(r, auth.Describe, auth.Transactional(id))
		if err == nil {
			err = h.transactions.read(ctx, id, func(m *txn.Machine) (restsOn int64) {
				d, restsOn = m.Describe(id)
				return restsOn
			})
		}
		if err != nil {
			d = kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: h.code(r, err)}
		}
		d.Topics = slices.DeleteFunc(d.Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
			return !h.may(r, auth.Describe, auth.Topic(t.Topic))
		})
		r.Failed(d.ErrorCode)
		resp.TransactionStates = append(resp.TransactionStates, d)
	}
	return wire.Reply{Body: resp}, nil
}
