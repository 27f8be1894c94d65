package clients

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/must"
)

// A tap passes connections on to a broker, and notes each client's fetches.
// Those show its position, which few clients will tell.
type tap struct {
	t        *testing.T
	listener net.Listener

	mu      sync.Mutex
	fetches map[string][]fetch // by client id
}

type fetch struct {
	offset   int64
	maxBytes int32
	maxWait  time.Duration
	sent     time.Time
}

// startTap returns a tap that ends after the clients that are started later.
func startTap(t *testing.T, broker string) *tap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Pass(t, err)
	tp := &tap{t: t, listener: listener, fetches: map[string][]fetch{}}
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { tp.relay(client, broker) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		relays.Wait()
	})
	return tp
}

func (tp *tap) addr() string { return tp.listener.Addr().String() }

func (tp *tap) fetchesOf(clientID string) []fetch {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	return slices.Clip(tp.fetches[clientID])
}

// relay ends when either side hangs up.
func (tp *tap) relay(client net.Conn, addr string) {
	defer client.Close()
	broker, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	var answers sync.WaitGroup
	defer answers.Wait()
	defer broker.Close()
	answers.Go(func() {
		_, _ = io.Copy(client, broker)
		client.Close()
	})

	var session []fetch
	for requests := io.TeeReader(client, broker); ; {
		var size uint32
		if binary.Read(requests, binary.BigEndian, &size) != nil {
			return
		}
		request := make([]byte, size)
		if _, err := io.ReadFull(requests, request); err != nil {
			return
		}
		session = tp.note(request, session)
	}
}

// note takes and returns what the connection last fetched, since a fetch in a
// session leaves out a partition that has not moved.
func (tp *tap) note(request []byte, last []fetch) []fetch {
	header := kbin.Reader{Src: request}
	if kmsg.Key(header.Int16()) != kmsg.Fetch {
		return last
	}
	req := kmsg.FetchRequest{Version: header.Int16()}
	header.Int32() // the correlation id
	clientID := header.String()
	if req.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	if err := req.ReadFrom(header.Src); err != nil {
		tp.t.Errorf("decode a fetch of %s: %v", clientID, err)
	}
	for _, topic := range req.Topics {
		last = nil
		for _, p := range topic.Partitions {
			last = append(last, fetch{offset: p.FetchOffset, maxBytes: p.PartitionMaxBytes})
		}
	}

	tp.mu.Lock()
	defer tp.mu.Unlock()
	for _, f := range last {
		f.maxWait, f.sent = time.Duration(req.MaxWaitMillis)*time.Millisecond, time.Now()
		tp.fetches[clientID] = append(tp.fetches[clientID], f)
	}
	return last
}
