package wire

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sizeBytes = 4
	// prefixBytes is the start of every request: size, API key, version and
	// correlation id. It is judged before anything is allocated.
	prefixBytes = sizeBytes + 2 + 2 + 4

	// maxControlBytes bounds a request with no records. It is enough to fetch
	// 100,000 partitions.
	maxControlBytes = 8 << 20

	// maxClientIDBytes is how much of its client id a connection keeps.
	maxClientIDBytes = 1 << 10
)

// errProtocol marks what no Kafka client should have sent.
var errProtocol = errors.New("bad request")

// decode parses what follows a request's prefix, once the budget has room for the
// result. That points into rest.
func decode(r *Request, rest []byte) (kmsg.Request, error) {
	body := r.Key.Request()
	body.SetVersion(r.Version)

	s := scanner{rest: rest}
	clientID := s.string()
	if clientID = clientID[:min(len(clientID), maxClientIDBytes)]; r.Peer.ClientID != string(clientID) {
		r.Peer.ClientID = string(clientID)
	}
	s.flexible = body.IsFlexible() // the client id never is
	s.tags()
	rest = s.rest
	s.structure(knownLayout(r.Key, r.Version))

	err := s.err
	if err == nil {
		r.entries, r.memory.decoded = s.entries, entryBytes+s.memory
		if err := r.Reserve(0); err != nil {
			return nil, err
		}
		err = body.ReadFrom(rest)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: malformed %s v%d: %w", errProtocol, r.Key.Name(), r.Version, err)
	}
	return body, nil
}

// layouts has an entry for each version of each key, filled on first use.
var layouts = func() (all [kmsg.MaxKey + 1][]atomic.Pointer[layout]) {
	for key := range all {
		if req := kmsg.RequestForKey(int16(key)); req != nil {
			all[key] = make([]atomic.Pointer[layout], req.MaxVersion()+1)
		}
	}
	return all
}()

func knownLayout(key kmsg.Key, version int16) layout {
	known := &layouts[key][version]
	if known.Load() == nil {
		known.Store(new(layoutOf(key, version)))
	}
	return *known.Load()
}
