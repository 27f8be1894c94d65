package e2e

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

type partition struct {
	topic  string
	number int32
}

func (p partition) String() string { return fmt.Sprint(p.topic, "-", p.number) }

// A model is every record that a broker has acknowledged. Producers add to it
// at any time; all else needs them to be flushed.
type model struct {
	mu        sync.Mutex
	histories map[partition]*history
	err       error // the first that a producer met
}

type history struct {
	records []entry          // by offset
	latest  map[string]int64 // the offset of each key's last record
}

type entry struct {
	key       string // empty if no record was acknowledged at this offset
	digest    uint64
	tombstone bool
}

// live reports whether compaction must keep the record at an offset, unless it
// is a tombstone that has expired.
func (h *history) live(offset int64) bool { return h.latest[h.records[offset].key] == offset }

func newModel() *model { return &model{histories: map[partition]*history{}} }

var digestSeed = maphash.MakeSeed()

// digest covers all that a record must keep but its offset.
func digest(r *kgo.Record) uint64 {
	var h maphash.Hash
	h.SetSeed(digestSeed)
	field := func(b []byte) {
		maphash.WriteComparable(&h, len(b))
		maphash.WriteComparable(&h, b == nil)
		_, _ = h.Write(b)
	}
	maphash.WriteComparable(&h, r.Timestamp.UnixMilli())
	field(r.Key)
	field(r.Value)
	for _, header := range r.Headers {
		field([]byte(header.Key))
		field(header.Value)
	}
	return h.Sum64()
}

// acknowledge is the promise of every record that is produced.
func (m *model) acknowledge(r *kgo.Record, err error) {
	p, e := partition{r.Topic, r.Partition}, entry{string(r.Key), digest(r), r.Value == nil}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.histories[p] == nil {
		m.histories[p] = &history{latest: map[string]int64{}}
	}
	h := m.histories[p]
	switch {
	case m.err != nil:
	case err != nil:
		m.err = fmt.Errorf("produce to %v: %w", p, err)
	case r.Offset < 0:
		m.err = fmt.Errorf("%v acknowledged a record with no offset", p)
	case r.Offset < int64(len(h.records)) && h.records[r.Offset].key != "":
		m.err = fmt.Errorf("%v gave offset %d to two records, so it lost the first", p, r.Offset)
	default:
		for int64(len(h.records)) <= r.Offset {
			h.records = append(h.records, entry{})
		}
		h.records[r.Offset], h.latest[e.key] = e, max(h.latest[e.key], r.Offset)
	}
}

// read consumes a topic from its start, and returns the offsets that it met in
// each partition. It requires that offsets were given to acknowledged records
// alone, and that each record is as it was sent. A partition's last record must
// be one that compaction keeps. visit may be nil.
func (m *model) read(t *testing.T, b *firnproc.Broker, topic string, visit func(*kgo.Record)) map[partition][]bool {
	t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	must.Pass(t, m.err)
	ctx, cancel := context.WithTimeout(t.Context(), firnproc.Patience)
	defer cancel()
	client := b.Client(kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchMaxPartitionBytes(4<<20))
	defer client.Close()

	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	must.Pass(t, errors.Join(err, ends.Error()))
	present := map[partition][]bool{}
	for number, end := range ends[topic] {
		p := partition{topic, number}
		m.histories[p].expectEnd(t, p, end.Offset)
		present[p] = make([]bool, end.Offset)
	}

	next := map[partition]int64{}
	for unfinished := len(present); unfinished > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("consume %s, having reached %v: %v", topic, next, err)
		}
		for r := range fetches.RecordsAll() {
			p := partition{topic, r.Partition}
			records := m.histories[p].records
			switch {
			case r.Offset < next[p] || r.Offset >= int64(len(records)):
				t.Fatalf("%v served offset %d, not one from %d to %d", p, r.Offset, next[p], len(records)-1)
			case digest(r) != records[r.Offset].digest:
				t.Fatalf("%v at offset %d is not the record of key %s that was acknowledged there: key %s, time %v, headers %q",
					p, r.Offset, records[r.Offset].key, r.Key, r.Timestamp, r.Headers)
			case r.Offset == int64(len(records))-1:
				unfinished--
			}
			present[p][r.Offset], next[p] = true, r.Offset+1
			if visit != nil {
				visit(r)
			}
		}
	}
	return present
}

// expectEnd finds a record that was stored twice even after compaction has
// removed one copy: the copy used an offset that no producer was told of.
func (h *history) expectEnd(t *testing.T, p partition, end int64) {
	t.Helper()
	if end != int64(len(h.records)) {
		t.Fatalf("%v ends at offset %d, and its acknowledged records at %d", p, end, len(h.records))
	}
	for offset, e := range h.records {
		if e.key == "" {
			t.Fatalf("%v used offset %d for no acknowledged record, so it stored one twice", p, offset)
		}
	}
}

// differs names a record that is present although want says no, or the reverse.
func (m *model) differs(present map[partition][]bool, want func(h *history, offset int64) bool) error {
	for p, offsets := range present {
		h := m.histories[p]
		for offset, there := range offsets {
			if e := h.records[offset]; there != want(h, int64(offset)) {
				return fmt.Errorf("%v at offset %d: present is %v for key %s (tombstone: %v), whose last record is at %d",
					p, offset, there, e.key, e.tombstone, h.latest[e.key])
			}
		}
	}
	return nil
}

func everything(*history, int64) bool { return true }

func liveValues(h *history, offset int64) bool { return h.live(offset) && !h.records[offset].tombstone }
