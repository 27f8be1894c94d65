package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

const (
	manyProducers = 16
	commitTurn    = 3 * time.Second

	commits        quantity = "commits/s"
	transactionP99 quantity = "transaction-p99:ms"
	endTxnP99      quantity = "end-txn-p99:ms"
)

// BenchmarkCommits takes turns with Apache Kafka, which syncs every append, to
// its internal topics too. Each producer has a partition, and runs one
// transaction after another: begin, one record of 1 KiB, commit.
func BenchmarkCommits(b *testing.B) {
	s := startStore(b, s3proxy.Speed{})
	// By default, a transaction that begins before the last one's marker is written waits 20 ms.
	theirs := newCommitters(b, startKafka(b, "log.flush.interval.messages=1", "add.partitions.to.txn.retry.backoff.ms=1").contender)
	ours := newCommitters(b, startFirn(b, s.options(b, s.Endpoint)).contender)
	warmUp(func(int) { theirs.run(b, manyProducers, 0) })
	ours.run(b, manyProducers, 0)
	theirs.expectSyncing(b, "t", "__transaction_state")

	turns := func(producers int, every time.Duration) (series, peer) {
		results := takeTurns(b, func() figures { return ours.run(b, producers, every) }, func() figures { return theirs.run(b, producers, every) })
		return results[0], peer{"Kafka", results[1]}
	}
	const transactions section = "Transactions of one record"
	for _, producers := range []int{1, manyProducers} {
		firn, kafka := turns(producers, 0)
		transactions.add(b, versus(plural(producers, "producer"), commits, firn, kafka, noTarget))
	}
	// Flat out, the faster broker's latency would be that of a higher load.
	firn, kafka := turns(manyProducers, 50*time.Millisecond)
	transactions.add(b,
		versus("p99 at 320 a second", transactionP99, firn, kafka, noTarget), versus("p99 of the commit alone", endTxnP99, firn, kafka, noTarget))
}

// committers are the transactional producers of one broker.
type committers struct {
	*contender
	producers []*kgo.Client
	commits   int64
}

func newCommitters(b *testing.B, broker *contender) *committers {
	c := &committers{contender: broker}
	_, err := c.admin.CreateTopic(b.Context(), manyProducers, 1, nil, "t")
	must.Pass(b, err)
	for i := range manyProducers {
		producer := c.client(
			kgo.TransactionalID(fmt.Sprint("producer-", i)),
			// A broker that asks for a retry pays as little for it as the client allows.
			kgo.ConcurrentTransactionsBackoff(time.Millisecond), kgo.MetadataMinAge(10*time.Millisecond),
			kgo.RetryBackoffFn(func(int) time.Duration { return time.Millisecond }),
			kgo.DefaultProduceTopic("t"), kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()),
		)
		firnproc.Eventually(b, func() error { // Kafka makes its coordinator on first use
			_, _, err := producer.ProducerID(b.Context())
			return err
		})
		c.producers = append(c.producers, producer)
	}
	return c
}

// run has the first n producers commit for a turn. Each begins a transaction no
// more often than every so long, and they are spread over that interval.
func (c *committers) run(b *testing.B, n int, every time.Duration) figures {
	whole, last := make([][]time.Duration, n), make([][]time.Duration, n)
	patience, cancel := context.WithTimeout(b.Context(), commitTurn+firnproc.Patience)
	defer cancel()
	producers, ctx := errgroup.WithContext(patience)
	syscall.Sync()
	began := time.Now()
	for i, producer := range c.producers[:n] {
		producers.Go(func() error {
			value := make([]byte, kib)
			for next := began.Add(every * time.Duration(i) / time.Duration(n)); time.Since(began) < commitTurn; next = next.Add(every) {
				time.Sleep(time.Until(next))
				opened := time.Now()
				if err := producer.BeginTransaction(); err != nil {
					return err
				}
				if err := producer.ProduceSync(ctx, &kgo.Record{Partition: int32(i), Value: value}).FirstErr(); err != nil {
					return err
				}
				written := time.Now()
				if err := producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
					return err
				}
				whole[i], last[i] = append(whole[i], time.Since(opened)), append(last[i], time.Since(written))
			}
			return nil
		})
	}
	must.Pass(b, producers.Wait())
	took := time.Since(began)

	transactions, ends := slices.Concat(whole...), slices.Concat(last...)
	c.commits += int64(len(ends))
	c.awaitMarkers(b)
	return figures{commits: float64(len(ends)) / took.Seconds(), transactionP99: percentile(transactions, 99), endTxnP99: percentile(ends, 99)}
}

// awaitMarkers requires a stable record and a marker for every commit that was counted.
func (c *committers) awaitMarkers(b *testing.B) {
	firnproc.Eventually(b, func() error {
		stable, err := c.admin.ListCommittedOffsets(b.Context(), "t")
		must.Pass(b, errors.Join(err, stable.Error()))
		var offsets int64
		stable.Each(func(o kadm.ListedOffset) { offsets += o.Offset })
		if offsets != 2*c.commits {
			return fmt.Errorf("%d commits left %d stable offsets", c.commits, offsets)
		}
		return nil
	})
}

func (c *committers) expectSyncing(b *testing.B, topics ...string) {
	described, err := c.admin.DescribeTopicConfigs(b.Context(), topics...)
	must.Pass(b, err)
	for _, topic := range described {
		if !slices.ContainsFunc(topic.Configs, func(c kadm.Config) bool { return c.Key == "flush.messages" && c.MaybeValue() == "1" }) {
			b.Fatalf("%s does not sync every append", topic.Name)
		}
	}
}
