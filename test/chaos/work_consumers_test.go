package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/test/chaos/internal/history"
)

const groupName = "readers"

// audit reads one log after another.
func (r *round) audit(random *rand.Rand) {
	for rest(r.working, random, 500*time.Millisecond) {
		l := anyLog(random)
		r.glance(l.Topic, history.Scan{Log: l, Committed: random.IntN(4) > 0}, pick[int32](random, 1<<10, 16<<10, 1<<20))
	}
}

// glance reads a log from its start, as far as it can in a few seconds.
func (r *round) glance(topic string, scan history.Scan, fetchBytes int32) {
	ctx, cancel := context.WithTimeout(r.working, 3*time.Second)
	defer cancel()
	r.scan(ctx, topic, scan, r.highest(scan.Log), fetchBytes)
}

// scan reads a log, which the broker calls topic, until it has come to an offset.
func (r *round) scan(ctx context.Context, topic string, scan history.Scan, until int64, fetchBytes int32) {
	scan.Began = r.now()
	s, isolation := note(r.recorder, &r.history.Scans, scan), kgo.ReadUncommitted()
	if s.Committed {
		isolation = kgo.ReadCommitted()
	}
	client := r.client(patient, kgo.FetchIsolationLevel(isolation), kgo.FetchMaxPartitionBytes(fetchBytes),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {s.Partition: kgo.NewOffset().AtStart()}}))
	defer client.Close()
	for ctx.Err() == nil && (len(s.Records) == 0 || s.Records[len(s.Records)-1].Offset < until) {
		fetches := client.PollFetches(ctx)
		fetches.EachRecord(func(record *kgo.Record) { r.see(s, record) })
		r.checkForTruncation(fetches)
	}
}

func (r *round) checkForTruncation(fetches kgo.Fetches) {
	fetches.EachError(func(name string, _ int32, err error) {
		for _, t := range topics {
			if _, lost := errors.AsType[*kgo.ErrDataLoss](err); lost && t.name == name && !r.lossy(t) {
				r.t.Errorf("at %v a consumer was told of a truncation: %v", r.now(), err)
			}
		}
	})
}

// serveInGroup is one member of the group after another.
func (r *round) serveInGroup(random *rand.Rand) {
	for r.finishing.Err() == nil {
		lifetime, wait := time.Hour, patient // once the faults are over, the group is left to catch up
		if r.working.Err() == nil {
			lifetime, wait = between(random, 2*time.Second, 12*time.Second), hasty
		}
		life, end := context.WithTimeout(r.finishing, lifetime)
		r.member(life, wait)
		end()
	}
}

// member commits what it has read before it lets a rebalance happen.
func (r *round) member(life context.Context, wait temper) {
	var mu sync.Mutex
	scans, began := map[history.Log]*history.Scan{}, r.now()
	forget := func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
		mu.Lock()
		defer mu.Unlock()
		for topic, numbers := range lost {
			for _, partition := range numbers {
				delete(scans, history.Log{Topic: topic, Partition: partition})
			}
		}
	}
	var names []string
	for _, t := range topics {
		names = append(names, t.name)
	}
	client := r.client(wait, kgo.WithContext(r.finishing), kgo.ConsumerGroup(groupName), kgo.ConsumeTopics(names...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsRevoked(forget), kgo.OnPartitionsLost(forget), kgo.OnPartitionsAssigned(forget),
		kgo.SessionTimeout(3*wait), kgo.HeartbeatInterval(200*time.Millisecond), kgo.RebalanceTimeout(3*wait))
	defer client.CloseAllowingRebalance()
	for life.Err() == nil {
		ctx, cancel := context.WithTimeout(life, time.Second) // so that a commit that failed is made again
		fetches := client.PollFetches(ctx)
		cancel()
		r.checkForTruncation(fetches)
		mu.Lock()
		fetches.EachRecord(func(record *kgo.Record) {
			l := history.Log{Topic: record.Topic, Partition: record.Partition}
			if scans[l] == nil {
				scans[l] = note(r.recorder, &r.history.Scans, history.Scan{Log: l, Began: began, From: record.Offset, Committed: true, Group: groupName})
			}
			r.see(scans[l], record)
		})
		mu.Unlock()
		ctx, cancel = context.WithTimeout(life, wait)
		_ = client.CommitUncommittedOffsets(ctx)
		cancel()
		client.AllowRebalance()
	}
}

// commit counts upwards in an offset. It never repeats a request, since the first
// copy of one might land after the next.
func (r *round) commit(random *rand.Rand) {
	position := history.Position{Group: "counter", Log: history.Log{Topic: "plain"}}
	r.watch(position)
	client := r.client(patient, kgo.RequestRetries(0))
	defer client.Close()
	for count := int64(1); rest(r.working, random, 100*time.Millisecond); count++ {
		var offsets kadm.Offsets
		offsets.AddOffset(position.Topic, position.Partition, count, -1)
		c := note(r.recorder, &r.history.Commits, history.Commit{Position: position, Span: r.begin(), Offset: count})
		ctx, cancel := context.WithTimeout(r.finishing, patient)
		if kadm.NewClient(client).CommitAllOffsets(ctx, position.Group, offsets) == nil {
			c.Ended = r.now()
			r.offsetsCommitted.Add(1)
		}
		cancel()
	}
}

func (r *recorder) watch(p history.Position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watched = append(r.watched, p)
}

func (r *recorder) positions() []history.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.watched
}

// lookUp keeps asking for the offsets that others commit.
func (r *round) lookUp(random *rand.Rand) {
	client := r.client(patient)
	defer client.Close()
	for rest(r.working, random, 100*time.Millisecond) {
		for _, p := range r.positions() {
			ctx, cancel := context.WithTimeout(r.working, patient)
			_ = r.lookUpOnce(ctx, client, p)
			cancel()
		}
	}
}

// lookUpOnce names its partition. As in Kafka, a question about all of a group's
// offsets passes over one whose first commit is pending.
func (r *round) lookUpOnce(ctx context.Context, client *kgo.Client, p history.Position) error {
	req, began := kmsg.NewPtrOffsetFetchRequest(), r.now()
	req.Group, req.RequireStable = p.Group, true
	req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: p.Topic, Partitions: []int32{p.Partition}}}
	shard := client.RequestSharded(ctx, req)[0]
	if shard.Err != nil {
		return shard.Err
	}
	group := shard.Resp.(*kmsg.OffsetFetchResponse).Groups[0]
	if group.ErrorCode != 0 {
		return kerr.ErrorForCode(group.ErrorCode)
	}
	answer := group.Topics[0].Partitions[0]
	if answer.ErrorCode == 0 {
		note(r.recorder, &r.history.Lookups, history.Lookup{Position: p, Span: history.Span{Began: began, Ended: r.now()}, Offset: answer.Offset, Node: shard.Meta.NodeID})
		r.tally.add("offsets looked up", 1)
	}
	return kerr.ErrorForCode(answer.ErrorCode)
}
