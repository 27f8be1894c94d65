package differential

import (
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const transactionTimeoutMillis = 600_000

// verifying lets one write at a time be checked against its transaction. Kafka
// checks those that wait together, and gives all the error code of one's version.
var verifying sync.Mutex

func isVerified(req kmsg.Request) bool {
	produce, ok := req.(*kmsg.ProduceRequest)
	return ok && produce.TransactionID != nil || req.Key() == kmsg.TxnOffsetCommit.Int16()
}

// A transactor is a transactional producer.
type transactor struct {
	s        *script
	name     string
	id       int64
	epoch    int16
	sequence int32
}

func initTransactions(name string, timeoutMillis int32) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: &name, TransactionTimeoutMillis: timeoutMillis, ProducerID: -1, ProducerEpoch: -1}
}

func (s *script) transactor(name string) *transactor {
	return s.transactorBy(name+" starts", initTransactions(s.name(name), transactionTimeoutMillis))
}

// transactorBy compares the last answer to req. Earlier ones may say to try
// again: how often is a matter of timing.
func (s *script) transactorBy(step string, req *kmsg.InitProducerIDRequest) *transactor {
	var resp *kmsg.InitProducerIDResponse
	s.until(func() error {
		resp = s.send(req).(*kmsg.InitProducerIDResponse)
		if err := firstError(resp); kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions) {
			return err
		}
		return nil
	})
	s.alias(producerID(resp.ProducerID), step)
	s.note(step, kmsg.InitProducerID, resp)
	return &transactor{s: s, name: *req.TransactionalID, id: resp.ProducerID, epoch: resp.ProducerEpoch}
}

// An impostor is a producer with one thing wrong.
var impostors = []struct {
	name string
	edit func(*transactor)
}{
	{"past epoch", func(x *transactor) { x.epoch-- }},
	{"next epoch", func(x *transactor) { x.epoch++ }},
	{"another producer id", func(x *transactor) { x.id += 1 << 40 }},
	{"unknown transactional id", func(x *transactor) { x.name = x.s.name("unknown") }},
	{"empty transactional id", func(x *transactor) { x.name = "" }},
}

func (x *transactor) but(edit func(*transactor)) *transactor { return with(new(*x), edit) }

func (x *transactor) renew() *kmsg.InitProducerIDRequest {
	return with(initTransactions(x.name, transactionTimeoutMillis), func(r *kmsg.InitProducerIDRequest) { r.ProducerID, r.ProducerEpoch = x.id, x.epoch })
}

func (x *transactor) add(t topic, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}},
	}
}

func (x *transactor) produce(t topic, records []record) *kmsg.ProduceRequest {
	b := newBatch(kgo.CodecNone, records)
	b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = transactionalBit, x.id, x.epoch, x.sequence
	return with(produce(t, 0, seal(b)), func(r *kmsg.ProduceRequest) { r.TransactionID = &x.name })
}

// write puts records into partition 0.
func (x *transactor) write(t topic, records []record) *transactor {
	x.s.must(x.add(t, 0))
	x.s.must(x.produce(t, records))
	x.sequence += int32(len(records))
	return x
}

func (x *transactor) addGroup(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: group}
}

func (x *transactor) commitFor(m *member, t topic, offsets ...committed) *kmsg.TxnOffsetCommitRequest {
	asked := kmsg.TxnOffsetCommitRequestTopic{Topic: t.name}
	for _, o := range offsets {
		asked.Partitions = append(asked.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: o.Partition, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata})
	}
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Topics: []kmsg.TxnOffsetCommitRequestTopic{asked},
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
	}
}

func (x *transactor) end(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit}
}

func (x *transactor) commit() { x.s.must(x.end(true)); x.await("CompleteCommit") }
func (x *transactor) abort()  { x.s.must(x.end(false)); x.await("CompleteAbort") }

func (x *transactor) describe() *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.name}}
}

func (x *transactor) await(state string) {
	x.s.until(func() error {
		if got := x.s.send(x.describe()).(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State; got != state {
			return fmt.Errorf("%s is in the state %q, not %s", x.name, got, state)
		}
		return nil
	})
}
