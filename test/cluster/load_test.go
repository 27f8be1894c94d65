package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firncluster"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

const (
	// Both topics get the numbers 0, 1, 2 and so on, each in every partition.
	plainTopic, atomicTopic = "idempotent", "transactional"
	partitions              = 6
	group                   = "readers"

	// A number is sent at each tick, whether or not the last has been acknowledged.
	tick       = 100 * time.Millisecond * firnproc.Slowdown
	abortEvery = 3
)

// A load is two producers and a group, which retry as long as they may. Any error
// that reaches a producer's caller fails the test, but for errCoordinatorForgotten.
type load struct {
	t       *testing.T
	cluster *firncluster.Cluster
	history *history

	finishing chan struct{}
	producers sync.WaitGroup
	leave     func() // ends the group's present member
}

func startLoad(t *testing.T, c *firncluster.Cluster, factor int) *load {
	t.Helper()
	l := &load{t: t, cluster: c, history: newHistory(), finishing: make(chan struct{})}
	// Segments close now and then, so a failure finds records in the journal and in uploads.
	c.Brokers[0].Do("", "topic", "create", plainTopic, atomicTopic, "-p", strconv.Itoa(partitions), "-r", strconv.Itoa(factor), "-c", "segment.bytes=4096")
	plain, atomic := l.client(), l.client(kgo.TransactionalID("writer"), kgo.TransactionTimeout(5*firnproc.Patience))
	l.producers.Go(func() {
		l.repeat(func(n int) error { l.send(plain, n); return nil })
		l.history.fail(plain.Flush(t.Context()))
	})
	l.producers.Go(func() { l.transactAll(atomic) })
	l.join()
	t.Cleanup(func() { l.producers.Wait(); l.leave() })
	return l
}

// client gives up on a silent broker sooner than by default, and on a request later.
func (l *load) client(options ...kgo.Opt) *kgo.Client {
	return l.cluster.Client(append([]kgo.Opt{
		kgo.WithContext(l.t.Context()), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.StopProducerOnDataLossDetected(),
		kgo.ProduceRequestTimeout(time.Second), kgo.RequestTimeoutOverhead(2 * time.Second), kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.MetadataMaxAge(time.Second), // or it would never hear that a paused coordinator has been replaced
		kgo.RequestRetries(1 << 20), kgo.RetryTimeout(firnproc.Patience), kgo.Dialer(dial),
	}, options...)...)
}

// dial has a refused connection look like a broken one, which the client retries even
// when no broker at all is up.
func dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", err.Error(), net.ErrClosed)
	}
	return conn, nil
}

func (l *load) repeat(step func(n int) error) {
	for n := 0; ; n++ {
		select {
		case <-l.finishing:
			return
		case <-l.t.Context().Done():
			return
		case <-time.After(tick):
		}
		if err := step(n); err != nil {
			l.history.fail(err)
			return
		}
	}
}

func numbered(topic string, n int) (records []*kgo.Record) {
	for p := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: topic, Partition: p, Value: []byte(strconv.Itoa(n))})
	}
	return records
}

func (l *load) send(client *kgo.Client, n int) {
	l.history.sending(plainTopic)
	for _, r := range numbered(plainTopic, n) {
		client.Produce(l.t.Context(), r, func(r *kgo.Record, err error) {
			if err != nil {
				l.history.fail(fmt.Errorf("send %d to partition %d: %w", n, r.Partition, err))
			} else {
				l.history.promise(r)
			}
		})
	}
}

// errCoordinatorForgotten is a race inside franz-go. It picks the coordinator for
// AddPartitionsToTxn, and then looks that broker up again. If its metadata drops a dead
// broker in between, the producer fails for good, with no answer of a broker's to blame.
var errCoordinatorForgotten = errors.New("the client forgot the coordinator that it had picked")

// transactAll replaces a producer that has lost that race, which aborts its transaction.
func (l *load) transactAll(client *kgo.Client) {
	defer func() { client.Close() }()
	l.repeat(func(n int) error {
		l.history.sending(atomicTopic)
		for {
			err := l.transact(client, n)
			if !errors.Is(err, errCoordinatorForgotten) {
				return err
			}
			l.t.Log(err)
			successor, err := kgo.NewClient(client.Opts()...)
			if err != nil {
				return err
			}
			client.Close()
			client = successor
		}
	})
}

func (l *load) transact(client *kgo.Client, n int) error {
	ctx, records, commit := l.t.Context(), numbered(atomicTopic, n), n%abortEvery != 1
	err := client.BeginTransaction()
	if err == nil {
		err = client.ProduceSync(ctx, records...).FirstErr()
		if err != nil && err.Error() == "unknown broker" { // which franz-go does not export
			err = errCoordinatorForgotten
		}
	}
	if err == nil {
		err = client.EndTransaction(ctx, kgo.TransactionEndTry(commit))
	}
	if err != nil {
		return fmt.Errorf("transaction %d: %w", n, err)
	}
	if commit {
		l.history.promise(records...)
	}
	return nil
}

// join starts a member that knows nothing but what the group has committed.
func (l *load) join() {
	client := l.client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(plainTopic, atomicTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()),
		kgo.SessionTimeout(10*time.Second), kgo.RebalanceTimeout(10*time.Second), kgo.HeartbeatInterval(500*time.Millisecond))
	polling, stop := context.WithCancel(l.t.Context())
	var member sync.WaitGroup
	member.Go(func() {
		for polling.Err() == nil {
			l.consume(client, client.PollFetches(polling))
			client.AllowRebalance()
		}
	})
	l.leave = func() { stop(); member.Wait(); client.Close() }
}

func (l *load) consume(client *kgo.Client, fetches kgo.Fetches) {
	fetches.EachError(func(topic string, p int32, err error) {
		if _, lost := errors.AsType[*kgo.ErrDataLoss](err); lost || errors.Is(err, kerr.OffsetOutOfRange) {
			l.history.fail(fmt.Errorf("the group reads %s-%d: %w", topic, p, err))
		}
	})
	records := fetches.Records()
	l.history.deliver(records)
	// A member that has lost its place is refused, and the records come again.
	if len(records) > 0 && client.CommitRecords(l.t.Context(), records...) == nil {
		l.history.commit(records)
	}
}

// advance replaces the group's member, and waits until the new one has committed, in
// every partition, a record that was sent after the call.
func (l *load) advance() {
	l.t.Helper()
	l.leave()
	l.join()
	l.awaitCommits(l.history.unsent())
}

func (l *load) awaitCommits(numbers map[partition]int) {
	l.t.Helper()
	firnproc.Eventually(l.t, func() error {
		must.Pass(l.t, l.history.failure())
		return l.history.reached(numbers)
	})
}

// verify ends the load, and requires that a new reader and the group got just what
// the producers were promised.
func (l *load) verify() {
	l.t.Helper()
	close(l.finishing)
	hung := time.AfterFunc(firnproc.Patience, func() { panic(l.t.Name() + ": the producers do not finish") })
	l.producers.Wait()
	hung.Stop()
	l.awaitCommits(l.history.last())
	l.leave()
	must.Pass(l.t, l.history.compare(l.readAll()))
}

// readAll returns the committed records up to each partition's end, which an open transaction keeps it from.
func (l *load) readAll() map[partition][]entry {
	l.t.Helper()
	client := l.client(kgo.ConsumeTopics(plainTopic, atomicTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer client.Close()
	ends := map[partition]int64{}
	firnproc.Eventually(l.t, func() error {
		listed, err := kadm.NewClient(client).ListEndOffsets(l.t.Context(), plainTopic, atomicTopic)
		listed.Each(func(o kadm.ListedOffset) { ends[partition{o.Topic, o.Partition}] = o.Offset })
		return errors.Join(err, listed.Error())
	})
	logs := map[partition][]entry{}
	for len(ends) > 0 {
		for _, r := range l.poll(client) {
			if !r.Attrs.IsControl() {
				logs[partitionOf(r)] = append(logs[partitionOf(r)], entryOf(r))
			}
			maps.DeleteFunc(ends, func(p partition, end int64) bool { return p == partitionOf(r) && r.Offset >= end-1 })
		}
	}
	return logs
}

func (l *load) poll(client *kgo.Client) []*kgo.Record {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), firnproc.Patience)
	defer cancel()
	fetches := client.PollFetches(ctx)
	must.Pass(l.t, fetches.Err())
	return fetches.Records()
}
