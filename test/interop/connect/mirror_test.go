package connect

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/kafkaproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/test/interop/internal/stage"
)

const (
	partitions     = 3
	keys, versions = 1000, 4
)

func TestMirrorMakerMovesACompactedTopicAndItsGroup(t *testing.T) {
	peers.Jars(t, "connect") // skips before anything is started
	firn := stage.StartFirn(t)
	node := kafkaproc.Start(t, kafkaproc.Options{Settings: []string{
		"log.cleaner.backoff.ms=100", "group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1",
	}})

	t.Run("from Kafka to Firn", func(t *testing.T) {
		old := stage.NewCluster(t, node.Client)
		// Firn refuses the last config, which the manual's filter must hold back.
		m := newMove(t, "users", old, stage.NewCluster(t, firn.Client), "segment.ms=100", "min.cleanable.dirty.ratio=0", "remote.storage.enable=false")
		firnproc.Eventually(t, func() error {
			m.update("roll-", 4*partitions) // Kafka compacts only what a later write has closed
			if n := len(old.ReadCommitted(m.topic)); n > len(m.latest)+keys {
				return fmt.Errorf("the source still has %d records for %d keys", n, len(m.latest))
			}
			return nil
		})
		m.run(node.Addr, firn.Addr)

		firn.Do("", "compact", m.topic)
		if n := len(m.to.ReadCommitted(m.topic)); n != len(m.latest) {
			t.Errorf("once compacted, the copy has %d records for %d keys", n, len(m.latest))
		}
		must.Pass(t, m.differs())
	})

	t.Run("from Firn to Kafka", func(t *testing.T) {
		// Kafka refuses the segment size.
		m := newMove(t, "orders", stage.NewCluster(t, firn.Client), stage.NewCluster(t, node.Client), "segment.bytes=16384", "local.retention.bytes=0")
		firn.Do("", "compact", m.topic)
		m.run(firn.Addr, node.Addr)
	})
}

// A move is one topic on its way between two clusters.
type move struct {
	t        *testing.T
	topic    string
	from, to stage.Cluster
	written  int
	latest   map[string]string // what must survive of each key
}

// newMove writes every key of a new compacted topic several times. Each config is NAME=VALUE.
func newMove(t *testing.T, topic string, from, to stage.Cluster, configs ...string) *move {
	t.Helper()
	values := map[string]*string{"cleanup.policy": new("compact")}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		values[name] = &value
	}
	_, err := from.Kadm.CreateTopic(t.Context(), partitions, 1, values, topic)
	must.Pass(t, err)
	m := &move{t: t, topic: topic, from: from, to: to, latest: map[string]string{}}
	for range versions {
		m.update("key-", keys)
	}
	return m
}

// update writes n keys. Every seventh record is a tombstone.
func (m *move) update(prefix string, n int) {
	var records []*kgo.Record
	for i := range n {
		m.written++
		r := &kgo.Record{
			Topic: m.topic, Key: fmt.Append(nil, prefix, i), Timestamp: time.Now().Add(-time.Hour),
			Headers: []kgo.RecordHeader{{Key: "serial", Value: fmt.Append(nil, m.written)}},
		}
		if m.written%7 != 0 {
			r.Value = fmt.Append(nil, "value-", m.written)
		}
		records = append(records, r)
	}
	m.from.Produce(records...)
	for _, r := range records {
		m.latest[string(r.Key)] = describe(r)
	}
}

// describe has all that a copy keeps of a record.
func describe(r *kgo.Record) string {
	return fmt.Sprintf("partition %d, time %d, value %#v, headers %q", r.Partition, r.Timestamp.UnixMilli(), r.Value, r.Headers)
}

// run follows the manual: it copies what is there, then what comes later, and
// then the offsets of a group that has read everything.
func (m *move) run(from, to string) {
	m.t.Helper()
	properties := fromManual(m.t, "mm2.properties",
		"old.bootstrap.servers="+from, "new.bootstrap.servers="+to, "old->new.topics="+m.topic,
		"plugin.discovery=service_load", "new.plugin.discovery=service_load", // in place of a scan of every jar
		"new.session.timeout.ms=60000", "task.shutdown.graceful.timeout.ms=60000", // for a loaded machine
		"offset.storage.partitions=1", "status.storage.partitions=1",
	)
	m.commitEverything() // so that the group is found at the start
	mirror := stage.Run(m.t, "MirrorMaker", peers.Java(m.t, []string{peers.Jars(m.t, "connect")}, "org.apache.kafka.connect.mirror.MirrorMaker", properties))
	mirror.Await(m.notCreated)
	mirror.Await(m.differs)
	m.update("key-", keys/2)
	mirror.Await(m.differs)
	m.commitEverything()
	mirror.Await(m.groupLags)
	expectNoComplaint(m.t, mirror, "Could not alter configuration", "Could not create topic")
	mirror.Stop()
}

func (m *move) notCreated() error {
	described, err := m.to.Kadm.DescribeTopicConfigs(m.t.Context(), m.topic)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == "cleanup.policy" && c.MaybeValue() == "compact" }) {
		return errors.New("there is no compacted copy of " + m.topic)
	}
	// Kafka describes a topic before its partitions have opened.
	ends, err := m.to.Kadm.ListEndOffsets(m.t.Context(), m.topic)
	return errors.Join(err, ends.Error())
}

// differs compares the latest record of each key. A record that was copied twice fails the test.
func (m *move) differs() error {
	latest, seen := map[string]string{}, map[string]bool{}
	for _, r := range m.to.ReadCommitted(m.topic) {
		text := describe(r)
		if seen[text] {
			m.t.Fatalf("the copy has this twice: %s", text)
		}
		latest[string(r.Key)], seen[text] = text, true
	}
	for key, want := range m.latest {
		if latest[key] != want {
			return fmt.Errorf("the copy of %s is %q, want %q", key, latest[key], want)
		}
	}
	if len(latest) != len(m.latest) {
		return fmt.Errorf("the copy has %d keys, want %d", len(latest), len(m.latest))
	}
	return nil
}

func (m *move) group() string { return m.topic + "-readers" }

func (m *move) commitEverything() {
	ends, err := m.from.Kadm.ListEndOffsets(m.t.Context(), m.topic)
	must.Pass(m.t, err)
	firnproc.Eventually(m.t, func() error { return m.from.Kadm.CommitAllOffsets(m.t.Context(), m.group(), ends.Offsets()) })
}

// groupLags wants the group just past the copy's last records, whose offsets are not the source's.
func (m *move) groupLags() error {
	want := stage.Offsets{}
	for _, r := range m.to.ReadCommitted(m.topic) {
		want[r.Partition] = r.Offset + 1
	}
	got, err := m.to.Committed(m.group(), m.topic)
	if err == nil && !maps.Equal(got, want) {
		err = fmt.Errorf("the group is at %v in the copy, want %v", got, want)
	}
	return err
}
