package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/broker/internal/wire"
)

// Later versions are for Kafka's brokers to ask each other.
func (h *handlers) addPartitionsToTxnAPI() wire.API { return wire.Handle(0, 3, h.addPartitionsToTxn) }

// addPartitionsToTxn adds all of the partitions or none.
func (h *handlers) addPartitionsToTxn(ctx context.Context, r *wire.Request, req *kmsg.AddPartitionsToTxnRequest) (wire.Reply, error) {
	var partitions []txn.Partition
	denied := h.authorize(r, auth.Write, auth.Transactional(req.TransactionalID))
	failure := denied
	resp := &kmsg.AddPartitionsToTxnResponse{Topics: make([]kmsg.AddPartitionsToTxnResponseTopic, len(req.Topics))}
	for i, t := range req.Topics {
		topic, results := h.topicFor(r, auth.Write, t.Topic), make([]kmsg.AddPartitionsToTxnResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic, Partitions: results}
		for j, number := range t.Partitions {
			results[j].Partition = number
			if err := cmp.Or(denied, checkJoinable(topic, number)); err != nil {
				results[j].ErrorCode, failure = h.code(r, err), kerr.OperationNotAttempted
			} else {
				partitions = append(partitions, txn.Partition{Topic: topic.Name, Number: number})
			}
		}
	}
	if failure == nil {
		failure = h.transactions.add(ctx, req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, partitions)
	}
	code := h.code(r, failure)
	for _, t := range resp.Topics {
		for j := range t.Partitions {
			if t.Partitions[j].ErrorCode == 0 {
				t.Partitions[j].ErrorCode = code
			}
		}
	}
	return wire.Reply{Body: resp}, nil
}

func checkJoinable(topic topicRef, number int32) error {
	err := checkPartition(topic, number)
	if err == nil && reserved(topic.Name) {
		return kerr.TopicAuthorizationFailed
	}
	return err
}
