package wire

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sizeBytes = 4
	// prefixBytes is the start of every request: size, API key, version and
	// correlation id. It is judged before anything is allocated.
	prefixBytes = sizeBytes + 2 + 2 + 4

	// An entry of a few bytes decodes into some hundred. maxControlBytes bounds
	// that for requests with no records; it is enough to fetch 100,000 partitions.
	maxControlBytes = 8 << 20
	// maxProduceEntries bounds it for Produce, whose size says nothing about
	// the number of its topics, partitions and tagged fields.
	maxProduceEntries = 200_000
)

// errProtocol marks what no Kafka client should have sent.
var errProtocol = errors.New("bad request")

var errTooManyEntries = fmt.Errorf("it has more than %d topics, partitions and tags", maxProduceEntries)

// decode parses what follows a request's prefix. The result points into rest.
func decode(r *Request, rest []byte) (kmsg.Request, error) {
	body := r.Key.Request()
	body.SetVersion(r.Version)

	s := scanner{rest: rest}
	if clientID := s.string(); r.Peer.ClientID != string(clientID) {
		r.Peer.ClientID = string(clientID)
	}
	s.flexible = body.IsFlexible() // the client id never is
	s.tags()
	rest = s.rest
	if r.Key == kmsg.Produce {
		s.produce(r.Version)
	}
	r.entries = s.entries

	err := s.err
	if err == nil {
		err = body.ReadFrom(rest)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: malformed %s v%d: %w", errProtocol, r.Key.Name(), r.Version, err)
	}
	return body, nil
}
