package wire

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
	"github.com/firnlog/firn/internal/testkit/certs"
)

type secureServer struct {
	testServer
	client *tls.Config
	peers  chan *Peer
}

func serveTLS(t *testing.T, o Options, apis ...API) secureServer {
	authority, peers := certs.New(t), make(chan *Peer, 100)
	config := &tls.Config{Certificates: []tls.Certificate{authority.Issue("broker").Certificate}, ClientAuth: tls.RequireAnyClientCert}
	l := Listener{TLS: config, Greet: func(p *Peer) error { peers <- p; return nil }}
	return secureServer{serveWith(t, l, o, apis...), authority.Client(authority.Issue("alice")), peers}
}

// burst is a socket that can have many records arrive at once, as the kernel does.
type burst struct {
	net.Conn
	held *bufio.Writer
}

func (b *burst) Write(p []byte) (int, error) {
	if b.held != nil {
		return b.held.Write(p)
	}
	return b.Conn.Write(p)
}

func (s secureServer) dialTLS() (c *wiretest.Conn, sendAtOnce func(...kmsg.Request), end *serverEnd) {
	raw, end := s.pipe(1)
	socket := &burst{Conn: raw}
	c = wiretest.Over(s.t, tls.Client(socket, s.client))
	s.t.Cleanup(func() { raw.Close() }) // first, so that TLS does not wait to say goodbye
	expectServed(s.t.(*testing.T), c)
	return c, func(reqs ...kmsg.Request) {
		held := bufio.NewWriterSize(raw, 4*mib)
		socket.held = held
		c.Send(reqs...)
		socket.held = nil
		go func() { _ = held.Flush() }()
	}, end
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestAPeerIsGreetedAfterItsHandshakeWhichHasADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveTLS(t, Options{MaxLoginTime: time.Second})
		c, _, _ := s.dialTLS()
		if name := (<-s.peers).TLS.PeerCertificates[0].Subject.CommonName; name != "alice" {
			t.Errorf("the peer is %q", name)
		}
		s.dial().ExpectClosed() // it says nothing
		expectServed(t, c)
	})
}

func TestTLSRecordsShareSystemCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 2 * mib / (16 * kib)
		data := noise(2 * mib)
		s := serveTLS(t, Options{}, compare(&data), fetchOf(&memRecords{data: data[:mib]}, &memRecords{data: data[mib+1:]}))
		c, sendAtOnce, end := s.dialTLS()
		req := produce(9, 1, data)
		wiretest.Ask[*kmsg.ProduceResponse](c, req) // the first records of a connection are small

		// What follows a large request is read along with it.
		end.reads.Store(0)
		sendAtOnce(req, ping(), ping())
		c.Receive(req.ResponseKind())
		c.Receive(ping().ResponseKind())
		c.Receive(ping().ResponseKind())

		end.writes.Store(0)
		got := wiretest.Ask[*kmsg.FetchResponse](c, &kmsg.FetchRequest{Version: 12}).Topics[0].Partitions
		if !bytes.Equal(got[0].RecordBatches, data[:mib]) || !bytes.Equal(got[1].RecordBatches, data[mib+1:]) {
			t.Error("the records changed on the way")
		}
		if reads, writes := end.reads.Load(), end.writes.Load(); reads > records/5 || writes > records/5 {
			t.Errorf("%d records each way took %d reads and %d writes", records, reads, writes)
		}
	})
}

func TestAFetchOverTLSAllocatesNoBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _, _ := serveTLS(t, Options{}, fetchOf(&memRecords{data: make([]byte, 100*kib)})).dialTLS()
		frame, answer := wiretest.Frame(&kmsg.FetchRequest{Version: 12}, 1), make([]byte, 2*mib)
		// The least, since the race detector empties pools at random.
		least := uint64(mib)
		for range 100 {
			least = min(least, allocatedBy(func() {
				c.SendBytes(frame)
				_, err := io.ReadFull(c, answer[:sizeBytes])
				if err == nil {
					_, err = io.ReadFull(c, answer[:binary.BigEndian.Uint32(answer)])
				}
				if err != nil {
					t.Fatal(err)
				}
			}))
		}
		if least > 8*kib { // the pipe's deadlines and the client's records take some
			t.Errorf("a fetch allocates %d bytes", least)
		}
	})
}

func TestAnIdleTLSConnectionKeepsNoBufferOfOurs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const connections = 20
		s := serveTLS(t, Options{}, compare(nil), fetchOf(&memRecords{data: make([]byte, mib)}))
		heap := func() int {
			var stats runtime.MemStats
			synctest.Wait()
			runtime.GC()
			runtime.GC() // the second empties the pools
			runtime.ReadMemStats(&stats)
			return int(stats.HeapAlloc)
		}
		before := heap()
		for range connections {
			c, _, _ := s.dialTLS()
			wiretest.Ask[*kmsg.ProduceResponse](c, produce(9, 1, make([]byte, mib)))
			wiretest.Ask[*kmsg.FetchResponse](c, &kmsg.FetchRequest{Version: 12})
		}
		// Each end keeps room for the largest records that it has read.
		each := (heap() - before) / connections / 2
		if t.Log(each, "bytes for each end"); each > 64*kib {
			t.Errorf("each end keeps %d bytes", each)
		}
	})
}
