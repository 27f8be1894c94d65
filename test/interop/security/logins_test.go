package security

import (
	"net"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/must"
)

// eachClient runs a test for all clients, side by side.
func (s *stage) eachClient(t *testing.T, test func(*testing.T, client)) {
	for _, c := range s.clients() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func (s *stage) eachClientUsesEachRoute(t *testing.T) {
	s.eachClient(t, func(t *testing.T, c client) {
		for _, r := range s.routes() {
			t.Run(r.String(), func(t *testing.T) {
				topic := s.createTopic(t, "app."+c.name+"."+r.String())
				succeeds(t, c.produce(t, r, topic, "one", "two", topic))
				expect(t, succeeds(t, c.consume(t, r, topic, topic, 3)), "one", "two", topic)
			})
		}
	})
}

func (s *stage) aWrongPasswordIsReported(t *testing.T) {
	topic := s.createTopic(t, "app.untouched")
	s.eachClient(t, func(t *testing.T, c client) {
		fails(t, c.produce(t, s.saslTLS.as("alice", adminPassword, plainText), topic, "x"), c.wrongPassword)
		fails(t, c.produce(t, s.saslPlain.as("alice", adminPassword, scram256), topic, "x"), c.wrongPassword)
		fails(t, c.consume(t, s.saslTLS.as("unknown", alicePassword, scram512), topic, topic, 1), c.wrongPassword)
		s.holds(t, topic, 0)
	})
}

func (s *stage) holds(t *testing.T, topic string, records int64) {
	t.Helper()
	ends, err := s.admin.ListEndOffsets(t.Context(), topic)
	must.Pass(t, err)
	if end, ok := ends.Lookup(topic, 0); !ok || end.Offset != records {
		t.Errorf("%s ends at %+v, want %d", topic, end, records)
	}
}

func (s *stage) eachListenerAdvertisesItself(t *testing.T) {
	for _, r := range append(s.routes(), s.brief.as("alice", alicePassword, scram256)) {
		seed := r.franzGo(t).SeedBrokers()[0]
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), seed)
		must.Pass(t, err)
		found, err := (&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{"app.any"}}).RequestWith(t.Context(), seed)
		must.Pass(t, err)
		cluster, err := kmsg.NewPtrDescribeClusterRequest().RequestWith(t.Context(), seed)
		must.Pass(t, err)

		var told []string
		tell := func(host string, port int32) { told = append(told, net.JoinHostPort(host, strconv.Itoa(int(port)))) }
		for _, b := range metadata.Brokers {
			tell(b.Host, b.Port)
		}
		for _, c := range found.Coordinators {
			tell(c.Host, c.Port)
		}
		for _, b := range cluster.Brokers {
			tell(b.Host, b.Port)
		}
		expect(t, told, r.advertised, r.advertised, r.advertised)
	}
}
