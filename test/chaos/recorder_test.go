package chaos

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/test/chaos/internal/history"
)

// A recorder writes the history. Whoever adds an event is the only one to change it.
type recorder struct {
	start time.Time

	mu      sync.Mutex
	history history.History
	latest  map[history.Log]*history.Write // to be acknowledged
	watched []history.Position             // those whose every commit is in the history
}

func newRecorder() *recorder {
	return &recorder{start: time.Now(), history: history.History{Topics: map[string]*history.Topic{}}, latest: map[history.Log]*history.Write{}}
}

func (r *recorder) now() history.Time { return time.Since(r.start) }

func (r *recorder) begin() history.Span { return history.Span{Began: r.now(), Ended: history.Never} }

func note[T any](r *recorder, events *[]*T, event T) *T {
	r.mu.Lock()
	defer r.mu.Unlock()
	*events = append(*events, &event)
	return &event
}

// lastAcknowledged returns the offset of a log's latest acknowledgement, and when that came.
func (r *recorder) lastAcknowledged(l history.Log) (offset int64, at history.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w := r.latest[l]; w != nil {
		return w.Offset, w.Ended
	}
	return 0, 0
}

func (r *recorder) highest(l history.Log) int64 {
	offset, _ := r.lastAcknowledged(l)
	return offset
}

// mark is in every value, for those who search bytes. A value's length follows from its id.
func mark(topic, key string) string { return "<" + topic + "/" + key + "#" }

func valueOf(topic, key string, id int64) []byte {
	return append(fmt.Appendf(nil, "%s%d>", mark(topic, key), id), bytes.Repeat([]byte{'a' + byte(id%26)}, int(id*37%400))...)
}

// send does not wait. topic is w's name at the broker, and done is told of the outcome.
func (r *recorder) send(ctx context.Context, client *kgo.Client, topic string, write history.Write, done func(error)) *history.Write {
	r.mu.Lock()
	w := &write
	w.ID, w.Span = int64(len(r.history.Writes)+1), r.begin()
	r.history.Writes = append(r.history.Writes, w)
	r.mu.Unlock()

	record := &kgo.Record{Topic: topic, Partition: w.Partition, Key: []byte(w.Key), Headers: []kgo.RecordHeader{{Key: "id", Value: strconv.AppendInt(nil, w.ID, 10)}}}
	if !w.Tombstone {
		record.Value = valueOf(topic, w.Key, w.ID)
	}
	client.Produce(ctx, record, func(record *kgo.Record, err error) {
		if err == nil {
			r.mu.Lock()
			w.Ended, w.Offset, r.latest[w.Log] = r.now(), record.Offset, w
			r.mu.Unlock()
		}
		done(err)
	})
	return w
}

func (r *recorder) see(s *history.Scan, record *kgo.Record) {
	seen := history.Record{Offset: record.Offset, Key: string(record.Key), Tombstone: record.Value == nil, At: r.now()}
	if len(record.Headers) > 0 {
		seen.ID, _ = strconv.ParseInt(string(record.Headers[0].Value), 10, 64)
	}
	if !seen.Tombstone && !bytes.Equal(record.Value, valueOf(record.Topic, seen.Key, seen.ID)) {
		seen.ID = -1
	}
	s.Records = append(s.Records, seen)
}
