package bench

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/testkit/firnproc"
)

// A producer connects, and returns a function that sends a turn's volume to the
// topic t, idempotently and with acks=all. That returns the bytes acknowledged.
type producer func(b *testing.B, broker *firnproc.Broker, payload []byte) (send func() int64)

// franzGo is the client at its defaults, without compression.
func franzGo(b *testing.B, broker *firnproc.Broker, payload []byte) func() int64 {
	client := broker.Client(kgo.DefaultProduceTopic("t"), kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(b, client.ProduceSync(b.Context(), &kgo.Record{}).FirstErr()) // connects, and gets a producer id

	var acknowledged atomic.Int64
	// Records are reused, since the client's collector would take CPU from the broker.
	records := sync.Pool{New: func() any { return new(kgo.Record) }}
	promise := func(r *kgo.Record, err error) {
		if err == nil {
			acknowledged.Add(recordBytes)
		}
		records.Put(r)
	}
	return func() int64 {
		defer client.Close()
		for at := 0; at < volume; at += recordBytes {
			r := records.Get().(*kgo.Record)
			*r = kgo.Record{Value: payload[at%len(payload):][:recordBytes]}
			client.Produce(b.Context(), r, promise)
		}
		must(b, client.Flush(b.Context()))
		return acknowledged.Load()
	}
}

// encodedOnce sends what such a client does, five batches of about 1 MB in flight,
// but encodes its records only once. It stands in for a client on another machine,
// which would not take the broker's cores.
func encodedOnce(b *testing.B, broker *firnproc.Broker, payload []byte) func() int64 {
	const (
		batchRecords, inFlight = 960, 5
		crcAt, checkedAt       = 17, 21
		sequenceAt             = 53
		headerBytes            = 8 // of a response: its size and correlation id
	)
	records := make([]record.Record, batchRecords)
	for i := range records {
		records[i] = record.Record{Timestamp: clock.Now(), Value: payload[i*recordBytes:][:recordBytes]}
	}
	batch := record.Build(record.BuildOptions{Producer: &record.Producer{ID: 1}}, records...)
	req := &kmsg.ProduceRequest{Version: 7, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}
	frame := kmsg.NewRequestFormatter().AppendRequest(nil, req, 0)
	batch = frame[len(frame)-len(batch):]
	conn, err := net.Dial("tcp", broker.Addr)
	must(b, err)

	receive := func() {
		buffer := make([]byte, 256)
		_, err := io.ReadFull(conn, buffer[:headerBytes])
		must(b, err)
		body := buffer[headerBytes : 4+binary.BigEndian.Uint32(buffer)]
		_, err = io.ReadFull(conn, body)
		must(b, err)
		resp := kmsg.ProduceResponse{Version: req.Version}
		must(b, resp.ReadFrom(body))
		if code := resp.Topics[0].Partitions[0].ErrorCode; code != 0 {
			b.Fatalf("a produce got error %d", code)
		}
	}
	return func() (acknowledged int64) {
		defer conn.Close()
		batches := volume/(batchRecords*recordBytes) + 1
		for i := range batches + inFlight {
			if i >= inFlight {
				receive()
				acknowledged += batchRecords * recordBytes
			}
			if i < batches {
				binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(i*batchRecords))
				binary.BigEndian.PutUint32(batch[crcAt:], format.Checksum(batch[checkedAt:]))
				_, err := conn.Write(frame)
				must(b, err)
			}
		}
		return acknowledged
	}
}
