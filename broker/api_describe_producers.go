package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) describeProducersAPI() wire.API { return wire.Handle(0, 0, h.describeProducers) }

// describeProducers answers once for each partition, so that repeats cannot inflate the answer.
func (h *handlers) describeProducers(_ context.Context, r *wire.Request, req *kmsg.DescribeProducersRequest) (wire.Reply, error) {
	resp, seen := &kmsg.DescribeProducersResponse{}, map[topicPartition]bool{}
	for _, t := range req.Topics {
		topic, result := h.topicFor(r, auth.Read, t.Topic), kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		for _, number := range t.Partitions {
			if key := (topicPartition{t.Topic, number}); !seen[key] {
				seen[key] = true
				result.Partitions = append(result.Partitions, h.producersOf(r, topic, number))
			}
		}
		resp.Topics = append(resp.Topics, result)
	}
	return wire.Reply{Body: resp}, nil
}

func (h *handlers) producersOf(r *wire.Request, topic topicRef, number int32) kmsg.DescribeProducersResponseTopicPartition {
	result := kmsg.DescribeProducersResponseTopicPartition{Partition: number}
	l, err := h.log(topic, number, anyEpoch)
	if err != nil {
		result.ErrorCode, result.ErrorMessage = h.explain(r, err)
		return result
	}
	for _, p := range l.Producers() {
		result.ActiveProducers = append(result.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.LastTimestamp,
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.TransactionStart,
		})
	}
	return result
}
