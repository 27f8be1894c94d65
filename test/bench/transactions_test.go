package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/kafkaproc"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	manyProducers = 16

	commitTurn = 3 * time.Second
	// jvmWarmUp is for the optimizing compiler, which shares the cores.
	jvmWarmUp = 40 * time.Second
)

// BenchmarkCommits takes turns with Apache Kafka, which syncs every append, to
// its internal topics too. Each producer has a partition, and runs one
// transaction after another: begin, one record of 1 KiB, commit.
//
// The latency named txn is of all three steps. The one named commit is of the
// last, which a broker may answer before it has written the marker.
func BenchmarkCommits(b *testing.B) {
	node := kafkaproc.Start(b, kafkaproc.Options{
		JVM: []string{"-Xms1g", "-Xmx1g", "-Djava.net.preferIPv4Stack=true"},
		Settings: []string{
			"log.flush.interval.messages=1",
			// By default, a transaction that begins before the last one's marker is written waits 20 ms.
			"add.partitions.to.txn.retry.backoff.ms=1",
		},
	})
	server := peers.MinIO(b)
	broker := firnproc.Start(b, firnproc.Options{Bucket: server.NewBucket(b), Endpoint: server.Endpoint, Env: server.Env()})
	kafka, firn := newCommitters(b, node.Pid, node.Client), newCommitters(b, broker.Pid(), broker.Client)
	kafka.run(b, manyProducers, 0, jvmWarmUp)
	firn.run(b, manyProducers, 0, commitTurn)
	kafka.expectSyncing(b, "t", "__transaction_state")

	// Flat out, the faster broker's latency is that of a higher load. The last row has one load for both.
	for _, row := range []struct {
		producers int
		every     time.Duration
	}{{1, 0}, {manyProducers, 0}, {manyProducers, 50 * time.Millisecond}} {
		b.Run(fmt.Sprintf("producers=%d/every=%v", row.producers, row.every), func(b *testing.B) {
			reportMedians(b, func() figures {
				f := firn.run(b, row.producers, row.every, commitTurn)
				for unit, value := range kafka.run(b, row.producers, row.every, commitTurn) {
					f["kafka-"+unit] = value
				}
				f["%kafka"] = 100 * f["commits/s"] / f["kafka-commits/s"]
				return f
			})
		})
	}
}

// committers are the transactional producers of one broker.
type committers struct {
	pid       int // the broker's
	admin     *kadm.Client
	producers []*kgo.Client
	commits   int64
}

func newCommitters(b *testing.B, pid int, connect func(...kgo.Opt) *kgo.Client) *committers {
	c := &committers{pid: pid, admin: kadm.NewClient(connect())}
	_, err := c.admin.CreateTopic(b.Context(), manyProducers, 1, nil, "t")
	must(b, err)
	for i := range manyProducers {
		producer := connect(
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

// run has the first n producers commit for a time. Each begins a transaction no
// more often than every so long, and they are spread over that interval.
func (c *committers) run(b *testing.B, n int, every, turn time.Duration) figures {
	whole, last := make([][]time.Duration, n), make([][]time.Duration, n)
	patience, cancel := context.WithTimeout(b.Context(), turn+firnproc.Patience)
	defer cancel()
	producers, ctx := errgroup.WithContext(patience)
	syscall.Sync()
	spent, began := cpuTime(b, c.pid), time.Now()
	for i, producer := range c.producers[:n] {
		producers.Go(func() error {
			value := make([]byte, recordBytes)
			for next := began.Add(every * time.Duration(i) / time.Duration(n)); time.Since(began) < turn; next = next.Add(every) {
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
	must(b, producers.Wait())
	took := time.Since(began)

	transactions, commits := slices.Concat(whole...), slices.Concat(last...)
	c.commits += int64(len(commits))
	c.awaitMarkers(b)
	return figures{
		"commits/s":     float64(len(commits)) / took.Seconds(),
		"cpu-us/commit": float64((cpuTime(b, c.pid) - spent).Microseconds()) / float64(len(commits)),
		"txn-p50-ms":    percentile(transactions, 50), "txn-p99-ms": percentile(transactions, 99),
		"commit-p50-ms": percentile(commits, 50), "commit-p99-ms": percentile(commits, 99),
	}
}

// awaitMarkers requires a stable record and a marker for every commit that was counted.
func (c *committers) awaitMarkers(b *testing.B) {
	firnproc.Eventually(b, func() error {
		stable, err := c.admin.ListCommittedOffsets(b.Context(), "t")
		must(b, errors.Join(err, stable.Error()))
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
	must(b, err)
	for _, topic := range described {
		if !slices.ContainsFunc(topic.Configs, func(c kadm.Config) bool { return c.Key == "flush.messages" && c.MaybeValue() == "1" }) {
			b.Fatalf("%s does not sync every append", topic.Name)
		}
	}
}

// percentile sorts the latencies, and returns one in milliseconds.
func percentile(latencies []time.Duration, p int) float64 {
	slices.Sort(latencies)
	return latencies[len(latencies)*p/100].Seconds() * 1000
}

// cpuTime returns what a running process has used, or 0 where there is no /proc.
func cpuTime(b *testing.B, pid int) time.Duration {
	const tick = 10 * time.Millisecond // fixed by Linux's ABI
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system int64
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	must(b, err)
	return time.Duration(user+system) * tick
}
