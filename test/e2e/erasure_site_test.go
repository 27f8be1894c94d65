package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	people       = "people" // the topic
	secretKeys   = "secret-key-"
	secretValues = "secret-value-"
)

// A site is a broker with one topic on a bucket that keeps versions.
type site struct {
	*firnproc.Broker
	t      *testing.T
	bucket *bucket
	// printed is the output of the commands that were given keys.
	printed strings.Builder
}

func versionedMinIO(t *testing.T) *bucket {
	firnproc.Binary(t)
	server := peers.MinIO(t)
	return &bucket{t, server, server.NewVersionedBucket(t)}
}

// newSite returns one whose broker is not running yet, and will log all that it can.
func newSite(b *bucket) *site {
	o := b.options("bucket.late.write.ms=50", "transaction.state.log.num.partitions=1")
	o.Flags = []string{"--log-level", "debug"}
	return &site{Broker: firnproc.New(b.t, o), t: b.t, bucket: b}
}

func (s *site) open(configs ...string) *site {
	s.Start()
	s.CreateTopic(people, 1, configs...)
	return s
}

func keyOf(name string) string   { return secretKeys + name + "." }
func valueOf(name string) string { return secretValues + name + "." }

// recordOf pads the value, since a client sends a batch that has not shrunk uncompressed.
func recordOf(key, value string) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: []byte(value + strings.Repeat(" ", 300))}
}

func (s *site) producer(options ...kgo.Opt) *kgo.Client {
	return s.Client(append(options, kgo.DefaultProduceTopic(people), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.TransactionTimeout(firnproc.Patience))...)
}

func (s *site) send(producer *kgo.Client, records ...*kgo.Record) {
	s.t.Helper()
	must.Pass(s.t, producer.ProduceSync(s.t.Context(), records...).FirstErr())
}

// write sends records through a producer of their own.
func (s *site) write(records ...*kgo.Record) {
	s.t.Helper()
	producer := s.producer(kgo.DisableIdempotentWrite())
	defer producer.Close()
	s.send(producer, records...)
}

// read returns a partition's records from one offset until another, committed or not.
func (s *site) read(partition int32, from, until int64) (records []*kgo.Record) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), firnproc.Patience)
	defer cancel()
	client := s.Client(kgo.KeepControlRecords(), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{people: {partition: kgo.NewOffset().At(from)}}))
	defer client.Close()
	for from < until {
		fetches := client.PollFetches(ctx)
		must.Pass(s.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if from = r.Offset + 1; !r.Attrs.IsControl() && r.Offset < until {
				records = append(records, r)
			}
		}
	}
	return records
}

// readAll needs the partition to end with a record or a marker.
func (s *site) readAll(partition int32) []*kgo.Record {
	s.t.Helper()
	ends, err := kadm.NewClient(s.Client()).ListEndOffsets(s.t.Context(), people)
	must.Pass(s.t, errors.Join(err, ends.Error()))
	return s.read(partition, 0, ends[people][partition].Offset)
}

// receipt runs a command that prints one, and exits 0.
func (s *site) receipt(args ...string) *erasure.Receipt {
	s.t.Helper()
	r := s.Try("", append(args, "--json")...)
	s.printed.WriteString(r.Stdout + r.Stderr)
	receipt := new(erasure.Receipt)
	if err := json.Unmarshal([]byte(r.Stdout), receipt); err != nil || r.Code != 0 {
		s.t.Fatalf("firn %s exited %d:\n%s%s", args[0], r.Code, r.Stdout, r.Stderr)
	}
	return receipt
}

func (s *site) awaitDone(id string) *erasure.Receipt {
	s.t.Helper()
	return s.receipt("erasures", id, "--wait")
}

// awaitBlocker returns the first partition's, once it is of a kind. The erasure must not be done first.
func (s *site) awaitBlocker(id, kind string) (blocker *erasure.Blocker) {
	s.t.Helper()
	firnproc.Eventually(s.t, func() error {
		r := s.receipt("erasures", id)
		if r.State == erasure.Done || r.Partitions[0].GoneAt != 0 {
			s.t.Fatalf("the erasure says that the records are gone, and should be blocked by %s", kind)
		}
		if blocker = r.Partitions[0].Blocker; r.State != erasure.Blocked || blocker == nil || blocker.Kind != kind {
			return fmt.Errorf("the erasure is %s, in the partition %+v", r.State, r.Partitions[0])
		}
		if m := s.Metrics(); m[fmt.Sprintf(`firn_erasure_blocked{partition="%s-0",work=%q}`, people, kind)] != 1 || m["firn_erasure_pending"] != 1 {
			return fmt.Errorf("the metrics do not name %s", kind)
		}
		return nil
	})
	if text := s.Do("", "erasures", id); !strings.Contains(text, "what to do ("+kind+")") {
		s.t.Errorf("the receipt gives no advice:\n%s", text)
	}
	return blocker
}

func (s *site) scan(prefix string) []sighting { s.t.Helper(); return s.bucket.scan(s.DataDir, prefix) }

func (s *site) expectGone(prefix string) {
	s.t.Helper()
	if found := s.scan(prefix); len(found) > 0 {
		s.t.Fatalf("these are left: %+v", found)
	}
}

// expectDiscretion wants no key or value anywhere but in segments, and in the
// selectors of erasures that are not done.
func (s *site) expectDiscretion() {
	s.t.Helper()
	texts := map[string]string{
		"the log": s.Log(), "the commands' output": s.printed.String(),
		"the metrics": strings.Join(slices.Collect(maps.Keys(s.Metrics())), "\n"),
	}
	for _, b := range s.bucket.stored(s.DataDir) {
		texts["the names of objects and files"] += b.name + "\n"
		if !slices.Contains([]string{".seg", ".log", erasure.SelectorsSuffix}, path.Ext(b.name)) && !strings.Contains(b.name, "/scratch/") {
			texts[b.name] += string(b.data)
		}
	}
	for name, text := range texts {
		if tells([]byte(text)) {
			s.t.Errorf("a key or a value has reached %s:\n%q", name, text)
		}
	}
}
