package siege

import (
	"context"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/record"
)

// beat is how often a pest stirs. It leaves the processors to the broker.
const beat = 250 * time.Millisecond

// A pest is one kind of bad client. It comes back whenever it is cut off.
type pest struct {
	opening func() []byte
	// again is done at each beat after the opening has been sent.
	again func(c net.Conn, opening []byte) error
}

func (s *Siege) allPests() []*pest {
	fixed := func(b []byte) func() []byte { return func() []byte { return b } }
	// These two learn that they have been cut off from a write that fails.
	trickle := func(c net.Conn, _ []byte) error { return send(c, []byte{0}) }
	pile := send
	repeat := func(c net.Conn, request []byte) error {
		if err := receive(c); err != nil {
			return err
		}
		return send(c, request)
	}

	empties := func(n int) []byte {
		return frame(&kmsg.MetadataRequest{Version: 9, Topics: slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new("")}}, n)})
	}
	// A request whose list of topics says that it has four billion.
	lie := binary.AppendUvarint(empties(0)[:len(empties(0))-5], math.MaxUint32)
	binary.BigEndian.PutUint32(lie, uint32(len(lie)-4))
	configs := slices.Repeat([]kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: hotTopic}}, 200)

	pests := []*pest{
		{fixed(unfinished(100<<20, 100)), trickle},
		{fixed(unfinished(1<<20, 900<<10)), trickle},
		{fixed(unfinished(100<<20, 2<<20)), trickle},
		{func() []byte { return fetch(hotTopic, hotRecords) }, pile},
		{func() []byte { return fetch(coldTopic, s.ColdRecords) }, pile},
		{fixed(slices.Repeat(frame(&kmsg.MetadataRequest{Version: 8}), 20)), pile},
		{fixed(frame(&kmsg.DescribeConfigsRequest{Version: 4, Resources: configs, IncludeDocumentation: true})), pile},
		{fixed(lie), repeat},
		{fixed(empties(240_000)), repeat},   // as many as are allowed
		{fixed(empties(1_000_000)), repeat}, // and more
	}
	// Within a batch of 1 MB, snappy reaches twentyfold, and lz4 some 250-fold.
	for codec, size := range map[record.Codec]int{record.Gzip: s.BombBytes, record.Zstd: s.BombBytes, record.LZ4: s.BombBytes, record.Snappy: min(s.BombBytes, 18<<20)} {
		bomb := record.Build(record.BuildOptions{Codec: codec}, record.Record{Timestamp: clock.Now(), Value: make([]byte, size)})
		pests = append(pests, &pest{fixed(produce(bomb)), repeat})
	}
	return pests
}

// run calls begun once it has tried to send something.
func (p *pest) run(ctx context.Context, addr string, begun func()) {
	defer begun()
	for pause(ctx) {
		c, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			continue
		}
		_ = c.(*net.TCPConn).SetReadBuffer(16 << 10) // or the kernel would read for it
		_ = c.(*net.TCPConn).SetWriteBuffer(64 << 10)
		stop := context.AfterFunc(ctx, func() { _ = c.Close() })
		opening := p.opening()
		first := min(len(opening), 16<<10)
		err = send(c, opening[:first])
		if begun(); err == nil {
			err = send(c, opening[first:])
		}
		for err == nil && pause(ctx) {
			err = p.again(c, opening)
		}
		stop()
		_ = c.Close()
	}
}

func pause(ctx context.Context) bool {
	select {
	case <-time.After(beat/2 + rand.N(beat)):
		return true
	case <-ctx.Done():
		return false
	}
}

var versions = frame(&kmsg.ApiVersionsRequest{})

func frame(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("pest")).AppendRequest(nil, req, 1)
}

func produce(batch []byte) []byte {
	partitions := []kmsg.ProduceRequestTopicPartition{{Records: batch}}
	return frame(&kmsg.ProduceRequest{Version: 9, Acks: 1, TimeoutMillis: 120_000, Topics: []kmsg.ProduceRequestTopic{{Topic: bombTopic, Partitions: partitions}}})
}

// unfinished returns the start of a Produce request.
func unfinished(declared, sent int) []byte {
	start := produce(make([]byte, sent))
	binary.BigEndian.PutUint32(start, uint32(declared))
	return start
}

// fetch asks for all that it may, from anywhere among some records.
func fetch(topic string, records int) []byte {
	p := kmsg.NewFetchRequestTopicPartition()
	p.FetchOffset, p.PartitionMaxBytes = rand.Int64N(int64(records)), math.MaxInt32
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxBytes, req.MaxWaitMillis, req.SessionEpoch = 11, 1, math.MaxInt32, 60_000, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return frame(req)
}

func send(c net.Conn, b []byte) error {
	_, err := c.Write(b)
	return err
}

func receive(c net.Conn) error {
	var size [4]byte
	if _, err := io.ReadFull(c, size[:]); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, c, int64(binary.BigEndian.Uint32(size[:])))
	return err
}
