package e2e

import (
	"context"
	"flag"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

var seed = flag.Uint64("seed", 1, "the seed of the records, and of the moments at which a broker is killed")

// codecs are in the order of their numbers in a batch.
var codecs = []kgo.CompressionCodec{
	kgo.NoCompression(), kgo.GzipCompression().WithLevel(1), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
}

// A workload sends seeded records through one idempotent producer for each
// codec, and keeps the model of them. One goroutine uses it at a time.
type workload struct {
	*model
	t         *testing.T
	random    *rand.Rand
	producers []*kgo.Client
	values    []byte // each value is a slice of it
	began     time.Time

	records, bytes int64 // sent so far
}

func newWorkload(t *testing.T, b *firnproc.Broker, options ...kgo.Opt) *workload {
	t.Logf("seed %d", *seed)
	w := &workload{model: newModel(), t: t, random: rand.New(rand.NewPCG(*seed, 0)), values: make([]byte, 32<<20), began: time.Now()}
	// Every codec finds about a fifth to save: a client sends a batch that has
	// not shrunk uncompressed.
	for i := range w.values {
		if i%256 < 200 {
			w.values[i] = byte(w.random.Uint32())
		}
	}
	for _, codec := range codecs {
		w.producers = append(w.producers, b.Client(append([]kgo.Opt{
			kgo.ProducerBatchCompression(codec),
			kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.StopProducerOnDataLossDetected(),
		}, options...)...))
	}
	return w
}

// put sends a value of about the given size, which may be empty.
func (w *workload) put(p partition, key string, size int) {
	size = w.random.IntN(2 * size)
	w.send(p, key, w.values[w.random.IntN(len(w.values)-size):][:size])
}

// churn overwrites one of so many keys or, one time in ten, deletes it.
func (w *workload) churn(p partition, keys, size int) {
	key := "key-" + strconv.Itoa(w.random.IntN(keys))
	if w.random.IntN(10) == 0 {
		w.send(p, key, nil)
	} else {
		w.put(p, key, size)
	}
}

// send waits only while the producer's buffer is full.
func (w *workload) send(p partition, key string, value []byte) {
	r := &kgo.Record{
		Topic: p.topic, Partition: p.number, Key: []byte(key), Value: value,
		Timestamp: w.began.Add(-time.Duration(w.random.Int64N(int64(time.Hour)))),
		Headers:   []kgo.RecordHeader{{Key: "number", Value: strconv.AppendInt(nil, w.records, 10)}, {Key: "null"}}[:w.random.IntN(3)],
	}
	w.records++
	w.bytes += int64(len(key) + len(value))
	w.producers[w.random.IntN(len(w.producers))].Produce(w.t.Context(), r, w.acknowledge)
}

// settle waits for every acknowledgement, and then ends each partition with a
// value, so that a consumer knows when it has read all.
func (w *workload) settle(partitions []partition) {
	w.t.Helper()
	w.flush()
	for _, p := range partitions {
		w.put(p, "end", 8)
	}
	w.flush()
}

func (w *workload) flush() {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), firnproc.Patience)
	defer cancel()
	for _, producer := range w.producers {
		must.Pass(w.t, producer.Flush(ctx))
	}
}

func createTopic(b *firnproc.Broker, topic string, partitions int32, configs ...string) (created []partition) {
	b.CreateTopic(topic, int(partitions), configs...)
	for number := range partitions {
		created = append(created, partition{topic, number})
	}
	return created
}
