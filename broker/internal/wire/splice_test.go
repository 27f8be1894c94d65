package wire

import (
	"bytes"
	"encoding/binary"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/firnlog/firn/broker/internal/wiretest"
)

// recorder is a socket that keeps what it is sent.
type recorder struct {
	net.Conn
	sent bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error)      { return r.sent.Write(p) }
func (r *recorder) SetWriteDeadline(time.Time) error { return nil }

func TestASplicedResponseIsWhatKmsgWouldEncode(t *testing.T) {
	// Around the sizes at which a varint grows and the writer changes its way.
	sizes := rapid.SampledFrom([]int{-1, -1, 0, 1, 126, 127, 128, minDirectBytes - 2, minDirectBytes - 1, minDirectBytes, gatherBytes + 1})
	rapid.Check(t, func(t *rapid.T) {
		resp := &kmsg.FetchResponse{Version: rapid.Int16Range(4, 18).Draw(t, "version")}
		var records []Records
		for range rapid.IntRange(0, 3).Draw(t, "topics") {
			topic := kmsg.FetchResponseTopic{Topic: rapid.String().Draw(t, "name")}
			for range rapid.IntRange(0, 6).Draw(t, "partitions") {
				p := kmsg.NewFetchResponseTopicPartition()
				p.HighWatermark = rapid.Int64().Draw(t, "high watermark")
				p.DivergingEpoch.Epoch = rapid.Int32Range(-1, 0).Draw(t, "tagged field")
				p.RecordBatches = []byte{}
				records = append(records, nil)
				if size := sizes.Draw(t, "size"); size >= 0 {
					p.RecordBatches = bytes.Repeat([]byte{byte(len(records))}, size)
					records[len(records)-1] = &memRecords{data: p.RecordBatches}
				}
				topic.Partitions = append(topic.Partitions, p)
			}
			resp.Topics = append(resp.Topics, topic)
		}
		want := resp.AppendTo(appendHeader(nil, 7, resp))
		binary.BigEndian.PutUint32(want, uint32(len(want)-sizeBytes))

		socket := &recorder{}
		w := writer{socket: socket, pace: new(pace)}
		size, err := w.fetchResponse(7, resp, records)
		if err != nil || w.flush() != nil {
			t.Fatal(w.err)
		}
		if got := socket.sent.Bytes(); !bytes.Equal(got, want) || size != len(want) {
			t.Fatalf("sent %d bytes and counted %d; they differ from kmsg's %d", len(got), size, len(want))
		}
	})
}

func TestLongRunsOfRecordsAreGivenTheSocket(t *testing.T) {
	short, long := &memRecords{data: []byte("short")}, &memRecords{data: bytes.Repeat([]byte("long"), 1<<20)}
	c := serveTCP(t, fetchOf(short, nil, long)).dial()
	got := wiretest.Ask[*kmsg.FetchResponse](c, &kmsg.FetchRequest{Version: 12}).Topics[0].Partitions
	if !bytes.Equal(got[0].RecordBatches, short.data) || !bytes.Equal(got[2].RecordBatches, long.data) {
		t.Error("the records changed on the way")
	}
	if short.direct.Load() || !long.direct.Load() {
		t.Errorf("given the socket: short %v, long %v", short.direct.Load(), long.direct.Load())
	}
	expectServed(t, c)
	if short.released.Load() != 1 || long.released.Load() != 1 {
		t.Errorf("released %d and %d times", short.released.Load(), long.released.Load())
	}
}

func TestRecordsAreReleasedWhenTheyCannotBeSent(t *testing.T) {
	for name, client := range map[string]func(*wiretest.Conn){
		"the client leaves":        func(c *wiretest.Conn) { c.Close() },
		"the client stops reading": func(*wiretest.Conn) { time.Sleep(2 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				first, second := &memRecords{data: make([]byte, 1<<20)}, &memRecords{data: make([]byte, 1<<20)}
				c := serve(t, Options{MaxIdle: time.Minute}, fetchOf(first, second)).dial()
				c.Send(&kmsg.FetchRequest{Version: 4})
				client(c)
				synctest.Wait()
				if first.released.Load() != 1 || second.released.Load() != 1 {
					t.Errorf("released %d and %d times", first.released.Load(), second.released.Load())
				}
			})
		})
	}
}

func TestRecordsThatFallShortCloseTheConnection(t *testing.T) {
	c := serveTCP(t, fetchOf(&memRecords{data: []byte("some"), missing: 1})).dial()
	c.Send(&kmsg.FetchRequest{Version: 4})
	c.ExpectClosed()
}
