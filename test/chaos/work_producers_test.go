package chaos

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/test/chaos/internal/history"
)

func (r *round) draft(random *rand.Rand, t topic, producer int64) history.Write {
	key := keyAt(random, r.now())
	return history.Write{Log: logOf(t.name, key), Key: key, Tombstone: t.compacted && random.IntN(4) == 0, Producer: producer}
}

// produce is one idempotent producer after another. Each is closed with writes in flight.
func (r *round) produce(random *rand.Rand) {
	for r.working.Err() == nil {
		var writing sync.WaitGroup
		codec := pick(random, kgo.NoCompression(), kgo.NoCompression(), kgo.Lz4Compression(), kgo.ZstdCompression())
		// A write in doubt excuses much, so few are let pile up.
		client, producer := r.client(pick(random, hasty, patient), kgo.MaxBufferedRecords(60), kgo.ProducerLinger(between(random, 0, 20*time.Millisecond)),
			kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(4<<10)), random.Int64()
		life, end := context.WithTimeout(r.working, between(random, 3*time.Second, 15*time.Second))
		for rest(life, random, 10*time.Millisecond) {
			t := pick(random, topics...)
			writing.Add(1)
			r.send(life, client, t.name, r.draft(random, t, producer), func(error) { writing.Done() })
		}
		end()
		client.Close()
		writing.Wait()
	}
}

// transact commits and aborts, and now and then dies in the middle. With its records
// it commits an offset that counts its transactions.
func (r *round) transact(random *rand.Rand) {
	id := fmt.Sprint("transactor-", random.Uint32())
	position := history.Position{Group: id, Log: history.Log{Topic: "plain"}}
	r.watch(position)
	for count := int64(0); r.working.Err() == nil; {
		wait := pick(random, hasty, patient)
		limit := wait + longestFault
		client, producer := r.client(wait, kgo.TransactionalID(id), kgo.TransactionTimeout(limit), kgo.ProducerLinger(0)), random.Int64()
		var writing sync.WaitGroup
		for alive := true; alive && rest(r.working, random, 100*time.Millisecond); {
			count++
			ctx, cancel := context.WithTimeout(r.finishing, limit)
			alive = r.transaction(ctx, random, client, producer, &writing, history.Commit{Position: position, Offset: count})
			cancel()
		}
		client.Close()
		writing.Wait()
	}
}

// transaction reports whether its client can go on.
func (r *round) transaction(ctx context.Context, random *rand.Rand, client *kgo.Client, producer int64, writing *sync.WaitGroup, offset history.Commit) bool {
	// A client that waits for its producer id does not heed a context.
	defer context.AfterFunc(ctx, client.Close)()
	if client.BeginTransaction() != nil {
		return false
	}
	t, safe := &history.Transaction{Span: r.begin()}, slices.DeleteFunc(slices.Clone(topics), r.lossy)
	outcomes := make(chan error, 1+random.IntN(6))
	for range cap(outcomes) {
		topic := pick(random, safe...)
		w := r.draft(random, topic, producer)
		w.Transaction = t
		writing.Add(1)
		r.send(ctx, client, topic.name, w, func(err error) { outcomes <- err; writing.Done() })
	}
	var err error
	for range cap(outcomes) {
		err = cmp.Or(err, <-outcomes)
	}
	offset.Span, offset.Transaction = r.begin(), t
	commit := note(r.recorder, &r.history.Commits, offset)
	if err != nil || commitInTransaction(ctx, client, commit) != nil || random.IntN(30) == 0 {
		return false
	}
	t.Span, t.Asked = r.begin(), random.IntN(4) > 0
	if client.EndTransaction(ctx, kgo.TransactionEndTry(t.Asked)) != nil {
		r.tally.add("transactions in doubt", 1)
		return false
	}
	if t.Asked {
		r.transactionsCommitted.Add(1)
	} else {
		r.tally.add("transactions aborted", 1)
	}
	t.Ended = r.now()
	commit.Ended = t.Ended
	return true
}

// commitInTransaction does what kgo does only for the member of a group.
func commitInTransaction(ctx context.Context, client *kgo.Client, c *history.Commit) error {
	producer, epoch, err := client.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = c.Group, c.Group, producer, epoch
	added, err := add.RequestWith(ctx, client)
	if err != nil || added.ErrorCode != 0 {
		return cmp.Or(err, error(kerr.UnknownServerError))
	}
	commit, partition := kmsg.NewPtrTxnOffsetCommitRequest(), kmsg.NewTxnOffsetCommitRequestTopicPartition()
	commit.TransactionalID, commit.Group, commit.ProducerID, commit.ProducerEpoch = c.Group, c.Group, producer, epoch
	partition.Partition, partition.Offset = c.Partition, c.Offset
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: c.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{partition}}}
	committed, err := commit.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode)
}
