package broker

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/record"
)

// repeater sends one request over and over and throws the answers away. It
// allocates nothing, so what a test measures is the broker's.
type repeater struct {
	*client
	frame, answer []byte
}

func (b *testBroker) repeater(req kmsg.Request) *repeater {
	return &repeater{client: b.dial(), frame: wiretest.Frame(req, 1), answer: make([]byte, 2<<20)}
}

func (r *repeater) send() {
	if _, err := r.conn.Write(r.frame); err != nil {
		r.t.Fatal(err)
	}
}

// receive returns the size of the answer.
func (r *repeater) receive() int {
	_, err := io.ReadFull(r.conn.Conn, r.answer[:4])
	size := int(binary.BigEndian.Uint32(r.answer))
	if err == nil {
		_, err = io.ReadFull(r.conn.Conn, r.answer[:size])
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return size
}

func batchOfSize(records, valueBytes int, codec record.Codec) record.Batch {
	r := record.Record{Timestamp: clock.Now(), Key: []byte("key"), Value: make([]byte, valueBytes)}
	return record.Build(record.BuildOptions{Codec: codec}, slices.Repeat([]record.Record{r}, records)...)
}

func TestProduceAndFetchAllocateNothingPerRecord(t *testing.T) {
	const runs = 50
	b := start(t)
	measure := func(records int, codec record.Codec) (produce, fetch float64) {
		topic, batch := fmt.Sprint(codec, "-", records), batchOfSize(records, 100, codec)
		b.create(topic, 1)
		producer := b.repeater(produceRequest(topic, 0, batch))
		produce = testing.AllocsPerRun(runs, func() { producer.send(); producer.receive() })
		expectEqual(t, "records stored", b.offset(topic, latest), int64((runs+1)*records))

		consumer := b.repeater(fetchRequest(topic, int64(runs*records)))
		fetch = testing.AllocsPerRun(runs, func() {
			if consumer.send(); consumer.receive() < len(batch) {
				t.Fatal("the batch was not fetched")
			}
		})
		return produce, fetch
	}
	for codec := record.None; codec <= record.Zstd; codec++ {
		fewProduced, fewFetched := measure(10, codec)
		manyProduced, manyFetched := measure(1000, codec)
		// One allocation a record would add 990. The race detector empties pools at random.
		const slack = 20
		if manyProduced > fewProduced+slack || manyFetched > fewFetched+slack {
			t.Errorf("%v: for 10 and 1,000 records, a produce allocates %v and %v times, and a fetch %v and %v",
				codec, fewProduced, manyProduced, fewFetched, manyFetched)
		}
	}
}

func TestAnIdleConnectionHoldsLittleMemory(t *testing.T) {
	const connections = 100
	b := start(t)
	b.create("t", 1)
	before := liveHeap()
	for range connections {
		c := b.dial()
		c.fetch(fetchRequest("t", c.produce("t", 0, batchOfSize(1, 100<<10, record.None))))
	}
	if each := (liveHeap() - before) / connections; each > 8<<10 {
		t.Errorf("a connection keeps %d bytes", each)
	}
}

// BenchmarkProduce writes 1 KiB records with acks=all, five requests in flight.
func BenchmarkProduce(b *testing.B) {
	const inFlight = 5
	for _, records := range []int{10, 1000} {
		b.Run(fmt.Sprint(records, " records"), func(b *testing.B) {
			broker, batch := start(b, "log.segment.bytes=1073741824"), batchOfSize(records, 1<<10, record.None)
			broker.create("t", 1)
			producer := broker.repeater(produceRequest("t", 0, batch))
			b.SetBytes(int64(len(batch)))
			b.ReportAllocs()
			for range inFlight - 1 {
				producer.send()
			}
			for b.Loop() {
				producer.send()
				producer.receive()
			}
			for range inFlight - 1 {
				producer.receive()
			}
			expectEqual(b, "records stored", broker.offset("t", latest), int64((b.N+inFlight-1)*records))
		})
	}
}

// BenchmarkFetch reads one batch of 1 KiB records from the local disk.
func BenchmarkFetch(b *testing.B) {
	for _, records := range []int{10, 1000} {
		b.Run(fmt.Sprint(records, " records"), func(b *testing.B) {
			broker, batch := start(b), batchOfSize(records, 1<<10, record.None)
			broker.create("t", 1)
			consumer := broker.repeater(fetchRequest("t", broker.produce("t", 0, batch)))
			b.SetBytes(int64(len(batch)))
			b.ReportAllocs()
			for b.Loop() {
				if consumer.send(); consumer.receive() < len(batch) {
					b.Fatal("the batch was not fetched")
				}
			}
		})
	}
}
