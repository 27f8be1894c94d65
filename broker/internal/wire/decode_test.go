package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
)

// compare serves Produce, and refuses records other than want.
func compare(want *[]byte) API {
	return Handle(0, 13, func(_ context.Context, _ *Request, req *kmsg.ProduceRequest) (Reply, error) {
		if want != nil && !bytes.Equal(req.Topics[0].Partitions[0].Records, *want) {
			return Reply{}, errors.New("other records")
		}
		return Reply{Body: req.ResponseKind()}, nil
	})
}

func declaring(size int, frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(size))
	return frame
}

func cut(frame []byte, n int) []byte { return declaring(n-sizeBytes, frame[:n]) }

func TestABadRequestClosesItsConnectionAndNoOther(t *testing.T) {
	s := serveTCP(t, compare(nil))
	bystander := s.dial()
	frame := func(req kmsg.Request) []byte { return wiretest.Frame(req, 1) }
	for name, input := range map[string][]byte{
		"HTTP":                    []byte("GET / HTTP/1.1\r\n\r\n"),
		"TLS":                     {0x16, 3, 1, 2, 0, 1, 0, 1, 0xfc, 3, 3, 0},
		"a negative size":         declaring(-1, frame(ping())),
		"too small for a header":  declaring(3, frame(ping())),
		"over the size limit":     declaring(s.opts.MaxRequestBytes+1, frame(produce(9, 1, nil))),
		"large and not a Produce": declaring(maxControlBytes+1, frame(ping())),
		"an unknown API":          frame(&kmsg.JoinGroupRequest{}),
		"a version too old":       frame(&kmsg.MetadataRequest{Version: 0}),
		"a version too new":       frame(&kmsg.MetadataRequest{Version: 13}),
		"half a client id":        cut(frame(ping()), prefixBytes+3),
		"half a body":             cut(frame(ping()), prefixBytes+8),
		"half the records":        cut(frame(produce(9, 1, make([]byte, 100))), 80),
		"too many partitions":     frame(produce(9, maxEntries, nil)),
	} {
		t.Run(name, func(t *testing.T) {
			c := testServer{s.Server, t}.dial()
			c.SendBytes(input)
			c.ExpectClosed()
		})
	}
	expectServed(t, bystander)
}

func TestRequestsOfEverySizeAndVersionArriveIntact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := make([]byte, maxControlBytes+1)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		var want []byte
		c := serve(t, Options{}, compare(&want)).dial()
		for version, size := range []int{0, 1, 900, 980, 1 << 10, 5000, 16 << 10, 16<<10 + 1, 100_000, 256 << 10, 1e6, 1 << 20, 3e6, len(data)} {
			want = data[:size]
			req := produce(int16(version), 1, want)
			req.TransactionID = new("id")
			req.Topics[0].UnknownTags.Set(9, []byte("tag"))
			wiretest.Ask[*kmsg.ProduceResponse](c, req)
		}
	})
}

func allocatedBy(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestMemoryFollowsTheBytesThatArriveNotTheSizeDeclared(t *testing.T) {
	for _, arrived := range []int{100, 2 << 10, 100 << 10} {
		synctest.Test(t, func(t *testing.T) {
			const clients = 20
			s := serve(t, Options{}, compare(nil))
			frame := declaring(100<<20, wiretest.Frame(produce(9, 1, make([]byte, arrived)), 1))
			each := allocatedBy(func() {
				for range clients {
					s.dial().SendBytes(frame)
				}
				synctest.Wait()
			}) / clients
			// Buffers are rounded up to a power of two, and a connection itself costs a little.
			if limit := uint64(2*trustFactor*arrived + 8<<10); each > limit {
				t.Errorf("%d bytes of a request took %d of memory, and the limit is %d", arrived, each, limit)
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	for key := range kmsg.MaxKey + 1 {
		if req := kmsg.RequestForKey(int16(key)); req != nil {
			req.SetVersion(req.MaxVersion())
			f.Add(req.Key(), req.GetVersion(), wiretest.Frame(req, 1)[prefixBytes:])
		}
	}
	for version := range int16(14) {
		f.Add(kmsg.Produce.Int16(), version, wiretest.Frame(produce(version, 2, []byte("records")), 1)[prefixBytes:])
	}
	f.Fuzz(func(t *testing.T, key, version int16, rest []byte) {
		kind := kmsg.RequestForKey(key)
		if kind == nil || version < 0 || version > kind.MaxVersion() {
			t.Skip()
		}
		var err error
		used := allocatedBy(func() { _, err = decode(&Request{Key: kmsg.Key(key), Version: version, Peer: &Peer{}}, rest) })
		if err != nil && !errors.Is(err, errProtocol) {
			t.Errorf("error %v does not blame the request", err)
		}
		if used > uint64(256*len(rest)+1<<20) {
			t.Errorf("%d bytes decoded into %d", len(rest), used)
		}
	})
}
