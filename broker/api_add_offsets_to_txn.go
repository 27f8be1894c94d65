package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) addOffsetsToTxnAPI() wire.API { return wire.Handle(0, 4, h.addOffsetsToTxn) }

// addOffsetsToTxn adds the partition of __consumer_offsets that has the group.
func (h *handlers) addOffsetsToTxn(ctx context.Context, r *wire.Request, req *kmsg.AddOffsetsToTxnRequest) (wire.Reply, error) {
	if err := h.authorizeOffsets(r, req.TransactionalID, req.Group); err != nil {
		return wire.Reply{Body: &kmsg.AddOffsetsToTxnResponse{ErrorCode: h.code(r, err)}}, nil
	}
	host, err := h.groups.Host(ctx, req.Group)
	if err == nil {
		producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
		err = h.transactions.add(ctx, req.TransactionalID, producer, []txn.Partition{{Topic: offsetsTopic, Number: host.Partition()}})
	}
	return wire.Reply{Body: &kmsg.AddOffsetsToTxnResponse{ErrorCode: h.code(r, err)}}, nil
}
