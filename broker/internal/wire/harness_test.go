package wire

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/firnlog/firn/broker/internal/wiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pipes is a listener whose connections are in memory, and so work in a
// synctest bubble. They have no buffer: a write waits for its reader.
type pipes struct {
	accepted chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.accepted:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error   { p.once.Do(func() { close(p.closed) }); return nil }
func (p *pipes) Addr() net.Addr { return nil }

type testServer struct {
	*Server
	t testing.TB
}

func serve(t testing.TB, o Options, apis ...API) testServer {
	return serveWith(t, Listener{}, o, apis...)
}

// serveWith is serve on a listener that asks something of its peers.
func serveWith(t testing.TB, l Listener, o Options, apis ...API) testServer {
	l.Listener = &pipes{accepted: make(chan net.Conn), closed: make(chan struct{})}
	return serveOn(t, l, o, apis...)
}

func serveTCP(t testing.TB, apis ...API) testServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return serveOn(t, Listener{Listener: listener}, Options{}, apis...)
}

func serveOn(t testing.TB, l Listener, o Options, apis ...API) testServer {
	if o.MaxRequestBytes == 0 {
		o.MaxRequestBytes = 100 << 20
	}
	s := Serve([]Listener{l}, append([]API{Handle(1, 12, echo)}, apis...), o)
	t.Cleanup(func() { s.Close(t.Context()) })
	return testServer{s, t}
}

func (s testServer) dial() *wiretest.Conn {
	if _, ok := s.listeners[0].Listener.(*pipes); !ok {
		return wiretest.Dial(s.t, s.listeners[0].Addr().String())
	}
	return s.dialFrom(1)
}

// dialFrom connects as if from 127.0.0.host.
func (s testServer) dialFrom(host byte) *wiretest.Conn {
	client, _ := s.pipe(host)
	return wiretest.Over(s.t, client)
}

func (s testServer) pipe(host byte) (client net.Conn, server *serverEnd) {
	client, end := net.Pipe()
	server = &serverEnd{Conn: end, from: &net.TCPAddr{IP: net.IPv4(127, 0, 0, host)}}
	s.listeners[0].Listener.(*pipes).accepted <- server
	return client, server
}

// serverEnd counts the calls that would be system calls.
type serverEnd struct {
	net.Conn
	from          net.Addr
	reads, writes atomic.Int32
}

func (e *serverEnd) RemoteAddr() net.Addr        { return e.from }
func (e *serverEnd) Read(p []byte) (int, error)  { e.reads.Add(1); return e.Conn.Read(p) }
func (e *serverEnd) Write(p []byte) (int, error) { e.writes.Add(1); return e.Conn.Write(p) }

// open returns how many connections the server has, once all is still.
func (s testServer) open() (n int) {
	synctest.Wait()
	s.door.each(func(*conn) { n++ })
	return n
}

// echo answers Metadata with the client's id in place of the cluster's.
func echo(_ context.Context, r *Request, _ *kmsg.MetadataRequest) (Reply, error) {
	return Reply{Body: &kmsg.MetadataResponse{ClusterID: new(r.Peer.ClientID)}}, nil
}

func ping() kmsg.Request { return &kmsg.MetadataRequest{Version: 12} }

func expectServed(t *testing.T, c *wiretest.Conn) {
	t.Helper()
	if id := *wiretest.Ask[*kmsg.MetadataResponse](c, ping()).ClusterID; id != "test" {
		t.Fatalf("the handler saw client id %q", id)
	}
}

// gate is a Pending that finishes when it is closed.
type gate chan struct{}

func (g gate) Ready() bool {
	select {
	case <-g:
		return true
	default:
		return false
	}
}

func (g gate) Finish(ctx context.Context) {
	select {
	case <-g:
	case <-ctx.Done():
	}
}

// gatedProduce serves Produce. The answer to the nth request waits for gateOf(n).
func gatedProduce(handled *atomic.Int32, gateOf func(n int32) gate) API {
	api := Handle(0, 13, func(context.Context, *Request, *kmsg.ProduceRequest) (Reply, error) {
		return Reply{Body: kmsg.NewPtrProduceResponse(), Pending: gateOf(handled.Add(1) - 1)}, nil
	})
	api.Pipelined = true
	return api
}

func produce(version int16, partitions int, records []byte) *kmsg.ProduceRequest {
	topic := kmsg.ProduceRequestTopic{Topic: "t", Partitions: make([]kmsg.ProduceRequestTopicPartition, partitions)}
	for i := range topic.Partitions {
		topic.Partitions[i].Records = records
	}
	return &kmsg.ProduceRequest{Version: version, Topics: []kmsg.ProduceRequestTopic{topic}}
}

// memRecords remembers what it was written to, and how often it was released.
type memRecords struct {
	data     []byte
	missing  int // bytes announced and never written
	direct   atomic.Bool
	released atomic.Int32
}

func (m *memRecords) Len() int { return len(m.data) + m.missing }
func (m *memRecords) Release() { m.released.Add(1) }

func (m *memRecords) WriteTo(w io.Writer) (int64, error) {
	_, direct := w.(net.Conn)
	m.direct.Store(direct)
	if len(m.data)%2 == 0 {
		return io.CopyN(w, bytes.NewReader(m.data), int64(len(m.data))) // by ReadFrom
	}
	return bytes.NewReader(m.data).WriteTo(w)
}

// fetchOf serves Fetch with one partition for each of records.
func fetchOf(records ...Records) API {
	return Handle(4, 18, func(context.Context, *Request, *kmsg.FetchRequest) (Reply, error) {
		topic := kmsg.FetchResponseTopic{Partitions: make([]kmsg.FetchResponseTopicPartition, len(records))}
		return Reply{Body: &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{topic}}, Records: records}, nil
	})
}
