package broker

import (
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/uid"
)

// ownWriter returns a writer, and a new topic of the same name.
func ownWriter(c *client, use string, v int16) (*writer, string) {
	name := fmt.Sprint(use, "-", v)
	c.create(name, 1)
	return c.writer(name), name
}

// expectFenced checks the code that an older producer gets from one version of an API.
func expectFenced(w *writer, req kmsg.Request, knowsFenced bool) {
	w.t.Helper()
	w.writer(w.name)
	expectCode(w.t, w.code(req), map[bool]error{true: kerr.ProducerFenced, false: kerr.InvalidProducerEpoch}[knowsFenced])
}

func init() {
	maps.Copy(uses, map[kmsg.Key]func(*client, int16, uid.ID){
		kmsg.AddPartitionsToTxn: func(c *client, v int16, _ uid.ID) {
			w, topic := ownWriter(c, "added", v)
			w.must(at(v, w.add(topic)))
			w.must(w.batch(topic, "k=1"))
			expectFenced(w, at(v, w.add(topic)), v >= 2)
		},
		kmsg.AddOffsetsToTxn: func(c *client, v int16, _ uid.ID) {
			w, group := ownWriter(c, "grouped", v)
			w.must(at(v, w.addGroup(group)))
			w.must(w.offsets(group, "t", 7))
			expectFenced(w, at(v, w.addGroup(group)), v >= 2)
		},
		kmsg.TxnOffsetCommit: func(c *client, v int16, _ uid.ID) {
			w, group := ownWriter(c, "staged", v)
			req := at(v, w.offsets(group, "t", 7))
			expectCode(c.t, w.code(req), map[bool]error{true: kerr.TransactionAbortable, false: kerr.InvalidTxnState}[v >= 4])
			w.must(w.addGroup(group))
			w.must(req)
			w.commit()
			got := c.fetchOffset(committedRequest(group, "t"))
			expectEqual(c.t, "offset", got.Offset, 7)
			expectEqual(c.t, "epoch", got.LeaderEpoch, map[bool]int32{false: -1, true: 3}[v >= 2])
			expectFenced(w, req, false)
		},
		kmsg.EndTxn: func(c *client, v int16, _ uid.ID) {
			w, topic := ownWriter(c, "ended", v)
			w.write(topic, "k=1").must(at(v, w.end(true)))
			w.await("CompleteCommit")
			expectEqual(c.t, "stable offset", c.stableOffset(topic, latest), 2)
			expectFenced(w, at(v, w.end(true)), v >= 2)
		},
		kmsg.WriteTxnMarkers: func(c *client, v int16, _ uid.ID) {
			w, topic := ownWriter(c, "marked", v)
			w.write(topic, "k=1").must(at(v, w.abortMarker(topic, 0)))
			expectEqual(c.t, "stable offset", c.stableOffset(topic, latest), 2)
		},
		kmsg.DescribeProducers: func(c *client, v int16, _ uid.ID) {
			w, topic := ownWriter(c, "producing", v)
			got := w.write(topic, "k=1", "k=2").producers(topic)
			expectEqual(c.t, "producers", got, []kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
				{ProducerID: w.id, LastSequence: 1, LastTimestamp: got[0].LastTimestamp, CoordinatorEpoch: -1},
			})
		},
		kmsg.DescribeTransactions: func(c *client, v int16, _ uid.ID) {
			w, topic := ownWriter(c, "described", v)
			got := w.write(topic, "k=1").describeTransaction(w.name)
			expectEqual(c.t, "transaction", got, kmsg.DescribeTransactionsResponseTransactionState{
				TransactionalID: w.name, State: "Ongoing", TimeoutMillis: 600_000, StartTimestamp: got.StartTimestamp, ProducerID: w.id,
				Topics: []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: topic, Partitions: []int32{0}}},
			})
			expectCode(c.t, c.describeTransaction("missing").ErrorCode, kerr.TransactionalIDNotFound)
		},
		kmsg.ListTransactions: func(c *client, v int16, _ uid.ID) {
			w, _ := ownWriter(c, "listed", v)
			expectEqual(c.t, "ids", c.transactionalIDs(&kmsg.ListTransactionsRequest{Version: v, ProducerIDFilters: []int64{w.id}}), []string{w.name})
		},
	})
}
