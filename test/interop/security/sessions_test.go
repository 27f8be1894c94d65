package security

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

// renewals is how often each client must log in again on a connection that it has.
// A busy machine may hold a request until its session is over, so a connection
// that is closed fails no test. It does not count either.
const renewals = 2

func numbers(n int) (all []string) {
	for i := range n {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

func (s *stage) javaLogsInAgain(t *testing.T) {
	topic := s.createTopic(t, "app.java.sessions")
	file := s.brief.as("alice", alicePassword, scram256).javaFile(t)
	printed := succeeds(t, s.java.run(t, "relay", file, topic, topic, strconv.Itoa(renewals)))
	read := len(printed) - 1
	expect(t, printed, append(numbers(read), fmt.Sprintf("sent %d", read))...)
	s.holds(t, topic, int64(read))
}

// A sessionCount is told of a client's connections and logins.
type sessionCount struct{ connections, logins atomic.Int64 }

func (c *sessionCount) renewals() int64 { return c.logins.Load() - c.connections.Load() }

func (c *sessionCount) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, _ kgo.BrokerE2E) {
	if kmsg.Key(key) == kmsg.SASLHandshake {
		c.logins.Add(1)
	}
}

func (c *sessionCount) OnBrokerConnect(kgo.BrokerMetadata, time.Duration, net.Conn, error) {
	c.connections.Add(1)
}

func (s *stage) franzGoLogsInAgain(t *testing.T) {
	topic, r := s.createTopic(t, "app.franz-go.sessions"), s.brief.as("alice", alicePassword, scram512)
	var sending, reading sessionCount
	producer := r.franzGo(t, kgo.WithHooks(&sending), kgo.DefaultProduceTopic(topic))
	consumer := r.franzGo(t, kgo.WithHooks(&reading), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(fetchWait))
	ctx, cancel := context.WithTimeout(t.Context(), firnproc.Patience)
	defer cancel()

	var read []string
	sent := 0
	for ; min(sending.renewals(), reading.renewals()) < renewals; sent++ {
		producer.Produce(ctx, kgo.StringRecord(strconv.Itoa(sent)), nil) // it is read back below
		fetches := consumer.PollFetches(ctx)
		must.Pass(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { read = append(read, string(r.Value)) })
	}
	expect(t, read, numbers(sent)...)
	s.holds(t, topic, int64(sent))
}
