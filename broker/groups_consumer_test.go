package broker

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/task"
)

// consumer is a real member of the group "g", which reads the topic "t".
type consumer struct {
	*kgo.Client
	mu      sync.Mutex
	owned   []int32
	revoked []int32 // all that it has ever given up
}

func (b *testBroker) consumer(opts ...kgo.Opt) *consumer {
	c := &consumer{}
	assigned := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.owned = append(c.owned, partitions["t"]...)
	}
	revoked := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.revoked = append(c.revoked, partitions["t"]...)
		c.owned = slices.DeleteFunc(c.owned, func(p int32) bool { return slices.Contains(partitions["t"], p) })
	}
	c.Client = b.kgo(append([]kgo.Opt{
		kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(20 * time.Millisecond), kgo.FetchMaxWait(50 * time.Millisecond),
		kgo.OnPartitionsAssigned(assigned), kgo.OnPartitionsRevoked(revoked), kgo.OnPartitionsLost(revoked),
	}, opts...)...)
	return c
}

func (c *consumer) counts() (owned, revoked int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.owned), len(c.revoked)
}

func (c *consumer) generation() int32 {
	_, generation := c.GroupMetadata()
	return generation
}

// read returns the next n values in order, and commits them.
func (c *consumer) read(t testing.TB, n int) (values []string) {
	t.Helper()
	records := poll(t, c.Client, n)
	expectEqual(t, "commit", c.CommitRecords(patient(t), records...), nil)
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	slices.Sort(values)
	return values
}

func awaitShares(t testing.TB, each int, consumers ...*consumer) {
	t.Helper()
	eventually(t, fmt.Sprintf("every consumer has %d partitions", each), func() bool {
		return !slices.ContainsFunc(consumers, func(c *consumer) bool { owned, _ := c.counts(); return owned != each })
	})
}

// produceRound writes one record to each of the four partitions of "t".
func (c *client) produceRound(name string) (values []string) {
	c.t.Helper()
	for p := range int32(4) {
		values = append(values, fmt.Sprint(name, p))
		c.produce("t", p, batchOf(values[p]))
	}
	return values
}

const noDelay = "group.initial.rebalance.delay.ms=0"

func TestConsumersShareATopicAndTakeOverWhereOthersLeftOff(t *testing.T) {
	for name, c := range map[string]struct {
		balancer kgo.GroupBalancer
		revoked  int
	}{"eager": {kgo.RangeBalancer(), 4}, "cooperative": {kgo.CooperativeStickyBalancer(), 2}} {
		t.Run(name, func(t *testing.T) {
			b := start(t, noDelay)
			b.create("t", 4)
			first := b.consumer(kgo.Balancers(c.balancer))
			want := b.produceRound("a")
			expectEqual(t, "values", first.read(t, 4), want)

			second := b.consumer(kgo.Balancers(c.balancer))
			awaitShares(t, 2, first, second)
			_, revoked := first.counts()
			expectEqual(t, "partitions that the first gave up", revoked, c.revoked)
			want = b.produceRound("b")
			expectEqual(t, "values", slices.Sorted(slices.Values(append(first.read(t, 2), second.read(t, 2)...))), want)

			first.Close()
			awaitShares(t, 4, second)
			want = b.produceRound("c")
			expectEqual(t, "values", second.read(t, 4), want)
		})
	}
}

func TestAStaticConsumerRestartsWithoutARebalance(t *testing.T) {
	b := start(t, noDelay)
	b.create("t", 4)
	static := func(name string) *consumer {
		return b.consumer(kgo.InstanceID(name), kgo.Balancers(kgo.RangeBalancer()))
	}
	leader := static("one")
	awaitShares(t, 4, leader)
	follower := static("two")
	awaitShares(t, 2, leader, follower)
	generation := leader.generation()

	follower.Close()
	follower = static("two")
	awaitShares(t, 2, follower)
	leader.Close()
	leader = static("one")
	awaitShares(t, 2, leader)

	b.produceRound("a")
	for _, c := range []*consumer{leader, follower} {
		c.read(t, 2)
		expectEqual(t, "generation", c.generation(), generation)
	}
}

// redial waits for a broker to come back. kgo gives up its place in a group, of
// its own accord, when the connection for a heartbeat is refused.
func redial(ctx context.Context, network, addr string) (net.Conn, error) {
	var backoff task.Backoff
	for {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil || backoff.Wait(ctx) != nil {
			return conn, err
		}
	}
}

func TestConsumersGoOnThroughABrokersRestartWithoutARebalance(t *testing.T) {
	b := start(t, noDelay)
	b.create("t", 4)
	consumers := []*consumer{b.consumer(kgo.Dialer(redial)), b.consumer(kgo.Dialer(redial))}
	awaitShares(t, 2, consumers...)
	before, generation := b.describeGroup(6, "g"), consumers[0].generation()

	b = b.restart()
	b.produceRound("a")
	for _, c := range consumers {
		c.read(t, 2)
		expectEqual(t, "generation", c.generation(), generation)
	}
	expectEqual(t, "the group", b.describeGroup(6, "g"), before)
	for _, c := range consumers {
		c.Close() // while their broker is there to leave
	}
}
