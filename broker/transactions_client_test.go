package broker

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/record"
)

const oneTransactor = "transaction.state.log.num.partitions=1"

// writer is a transactional producer that sends each request itself, always to
// partition 0. After a restart, give it the new broker's client.
type writer struct {
	*client
	name      string
	id        int64
	epoch     int16
	sequences map[string]int32
}

func initRequest(name string, timeoutMs int32) *kmsg.InitProducerIDRequest {
	req := producerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &name, timeoutMs
	return req
}

func (c *client) writer(name string) *writer {
	c.t.Helper()
	return c.writerFrom(initRequest(name, 600_000))
}

func (c *client) writerFrom(req *kmsg.InitProducerIDRequest) *writer {
	c.t.Helper()
	var resp *kmsg.InitProducerIDResponse
	c.retrying(func() int16 { resp = ask[*kmsg.InitProducerIDResponse](c, req); return resp.ErrorCode })
	return &writer{c, *req.TransactionalID, resp.ProducerID, resp.ProducerEpoch, map[string]int32{}}
}

// retrying expects success, once the last transaction's markers have arrived.
func (c *client) retrying(try func() int16) {
	c.t.Helper()
	var code int16
	eventually(c.t, "the last transaction is complete", func() bool { code = try(); return code != kerr.ConcurrentTransactions.Code })
	expectCode(c.t, code, nil)
}

// code sends a request of a transaction, and returns the first error code of its answer.
func (c *client) code(req kmsg.Request) int16 {
	c.t.Helper()
	c.conn.Send(req)
	return c.codeOf(req)
}

func (c *client) codeOf(req kmsg.Request) int16 {
	c.t.Helper()
	resp := req.ResponseKind()
	c.conn.Receive(resp)
	switch resp := resp.(type) {
	case *kmsg.InitProducerIDResponse:
		return resp.ErrorCode
	case *kmsg.AddPartitionsToTxnResponse:
		return resp.Topics[0].Partitions[0].ErrorCode
	case *kmsg.AddOffsetsToTxnResponse:
		return resp.ErrorCode
	case *kmsg.ProduceResponse:
		return resp.Topics[0].Partitions[0].ErrorCode
	case *kmsg.TxnOffsetCommitResponse:
		return resp.Topics[0].Partitions[0].ErrorCode
	case *kmsg.WriteTxnMarkersResponse:
		return resp.Markers[0].Topics[0].Partitions[0].ErrorCode
	}
	return resp.(*kmsg.EndTxnResponse).ErrorCode
}

func (c *client) must(req kmsg.Request) {
	c.t.Helper()
	c.retrying(func() int16 { return c.code(req) })
}

func (w *writer) add(topics ...string) *kmsg.AddPartitionsToTxnRequest {
	req := &kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: w.name, ProducerID: w.id, ProducerEpoch: w.epoch}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: []int32{0}})
	}
	return req
}

// batch takes records as KEY=VALUE, or KEY alone for a tombstone.
func (w *writer) batch(topic string, pairs ...string) *kmsg.ProduceRequest {
	var records []record.Record
	for _, pair := range pairs {
		r := record.Record{Timestamp: clock.Now(), Key: []byte(pair)}
		if key, value, ok := strings.Cut(pair, "="); ok {
			r.Key, r.Value = []byte(key), []byte(value)
		}
		records = append(records, r)
	}
	producer := &record.Producer{ID: w.id, Epoch: w.epoch, Sequence: w.sequences[topic]}
	req := produceRequest(topic, 0, record.Build(record.BuildOptions{Transactional: true, Producer: producer}, records...))
	req.TransactionID = &w.name
	return req
}

func (w *writer) addGroup(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{Version: 4, TransactionalID: w.name, ProducerID: w.id, ProducerEpoch: w.epoch, Group: group}
}

func (w *writer) offsets(group, topic string, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		Version: 4, TransactionalID: w.name, ProducerID: w.id, ProducerEpoch: w.epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 3}}}},
	}
}

func (w *writer) end(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{Version: 4, TransactionalID: w.name, ProducerID: w.id, ProducerEpoch: w.epoch, Commit: commit}
}

// abortMarker is what kafka-transactions sends to end a transaction by force.
func (w *writer) abortMarker(topic string, coordinatorEpoch int32) *kmsg.WriteTxnMarkersRequest {
	return &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: w.id, ProducerEpoch: w.epoch, CoordinatorEpoch: coordinatorEpoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{0}}},
	}}}
}

func (w *writer) write(topic string, pairs ...string) *writer {
	w.t.Helper()
	w.must(w.add(topic))
	w.must(w.batch(topic, pairs...))
	w.sequences[topic] += int32(len(pairs))
	return w
}

func (w *writer) stage(group, topic string, offset int64) *writer {
	w.t.Helper()
	w.must(w.addGroup(group))
	w.must(w.offsets(group, topic, offset))
	return w
}

// commit and abort return once the markers are written.
func (w *writer) commit() { w.t.Helper(); w.must(w.end(true)); w.await("CompleteCommit") }
func (w *writer) abort()  { w.t.Helper(); w.must(w.end(false)); w.await("CompleteAbort") }

func (w *writer) await(state string) {
	w.t.Helper()
	eventually(w.t, w.name+" is in the state "+state, func() bool { return w.describeTransaction(w.name).State == state })
}

func (c *client) describeTransaction(name string) kmsg.DescribeTransactionsResponseTransactionState {
	c.t.Helper()
	return ask[*kmsg.DescribeTransactionsResponse](c, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{name}}).TransactionStates[0]
}

func (c *client) transactionalIDs(req *kmsg.ListTransactionsRequest) (names []string) {
	c.t.Helper()
	resp := ask[*kmsg.ListTransactionsResponse](c, req)
	expectCode(c.t, resp.ErrorCode, nil)
	for _, s := range resp.TransactionStates {
		names = append(names, s.TransactionalID)
	}
	return names
}

func (c *client) producers(topic string) []kmsg.DescribeProducersResponseTopicPartitionActiveProducer {
	c.t.Helper()
	req := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
	result := ask[*kmsg.DescribeProducersResponse](c, req).Topics[0].Partitions[0]
	expectCode(c.t, result.ErrorCode, nil)
	return result.ActiveProducers
}

func (c *client) stableOffset(topic string, timestamp int64) int64 {
	c.t.Helper()
	req := listOffsetsRequest(topic, timestamp)
	req.IsolationLevel = readCommitted
	result := c.listOffset(req)
	expectCode(c.t, result.ErrorCode, nil)
	return result.Offset
}
