package stage

import (
	"context"
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

// A Cluster is Firn or Kafka, as a client sees it.
type Cluster struct {
	// Kadm administers the cluster.
	Kadm *kadm.Client

	t        *testing.T
	connect  func(...kgo.Opt) *kgo.Client
	producer *kgo.Client
}

// NewCluster takes the Client method of a broker.
func NewCluster(t *testing.T, connect func(...kgo.Opt) *kgo.Client) Cluster {
	producer := connect()
	return Cluster{Kadm: kadm.NewClient(producer), t: t, connect: connect, producer: producer}
}

// Produce returns once the records are acknowledged. Keys choose partitions as
// they do in Java.
func (c Cluster) Produce(records ...*kgo.Record) {
	c.t.Helper()
	ctx, cancel := c.patiently()
	defer cancel()
	must.Pass(c.t, c.producer.ProduceSync(ctx, records...).FirstErr())
}

// Offsets has an offset for each partition of a topic.
type Offsets map[int32]int64

// Sum adds them up.
func (o Offsets) Sum() (sum int64) {
	for _, offset := range o {
		sum += offset
	}
	return sum
}

// Offsets lists them with a method of kadm's, such as ListEndOffsets.
func (c Cluster) Offsets(list func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error), topic string) Offsets {
	c.t.Helper()
	ctx, cancel := c.patiently()
	defer cancel()
	listed, err := list(c.Kadm, ctx, topic)
	must.Pass(c.t, err)
	must.Pass(c.t, listed.Error())
	offsets := Offsets{}
	listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
	return offsets
}

// Unstable returns how many offsets of a topic an open transaction holds back.
func (c Cluster) Unstable(topic string) int64 {
	c.t.Helper()
	stable := c.Offsets((*kadm.Client).ListCommittedOffsets, topic)
	return c.Offsets((*kadm.Client).ListEndOffsets, topic).Sum() - stable.Sum()
}

// AwaitStable waits until no transaction is open in a topic.
func (c Cluster) AwaitStable(topic string) {
	c.t.Helper()
	firnproc.Eventually(c.t, func() error {
		if held := c.Unstable(topic); held > 0 {
			return fmt.Errorf("an open transaction holds back %d offsets of %s", held, topic)
		}
		return nil
	})
}

// Committed returns a group's offsets in a topic. There may be none.
func (c Cluster) Committed(group, topic string) (Offsets, error) {
	ctx, cancel := c.patiently()
	defer cancel()
	fetched, err := c.Kadm.FetchOffsets(ctx, group)
	if err != nil {
		return nil, err
	}
	offsets := Offsets{}
	for partition, o := range fetched[topic] {
		offsets[partition] = o.At
	}
	return offsets, fetched.Error()
}

// ReadCommitted returns a topic's committed records, up to its last stable offsets.
func (c Cluster) ReadCommitted(topic string) (records []*kgo.Record) {
	c.t.Helper()
	c.Scan(topic, kgo.ReadCommitted(), func(r *kgo.Record) { records = append(records, r) })
	return records
}

// Scan visits a topic's records at an isolation level, each partition's in
// order, up to its last stable offsets. Each partition must end with a record
// or a marker, or be empty.
func (c Cluster) Scan(topic string, level kgo.IsolationLevel, visit func(*kgo.Record)) {
	c.t.Helper()
	ends := c.Offsets((*kadm.Client).ListCommittedOffsets, topic)
	maps.DeleteFunc(ends, func(_ int32, end int64) bool { return end == 0 })
	consumer := c.connect(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
	defer consumer.Close()
	ctx, cancel := c.patiently()
	defer cancel()
	for len(ends) > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			c.t.Fatalf("read %s up to %v: %v", topic, ends, err)
		}
		for r := range fetches.RecordsAll() {
			end := ends[r.Partition]
			if r.Offset < end && !r.Attrs.IsControl() {
				visit(r)
			}
			if r.Offset >= end-1 {
				delete(ends, r.Partition)
			}
		}
	}
}

func (c Cluster) patiently() (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.t.Context(), firnproc.Patience)
}
