package telemetry

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

// No metric or span may show these.
const secretKey, secretValue = "key-of-a-customer", "value-of-a-customer"

// A site is a broker, with a proxy before its bucket.
type site struct {
	*firnproc.Broker
	proxy *s3proxy.Proxy
}

func start(t *testing.T, env ...string) site {
	store := peers.FakeS3(t)
	proxy := s3proxy.New(t, store.Endpoint)
	return site{firnproc.Start(t, firnproc.Options{
		Bucket: store.NewBucket(t), Endpoint: proxy.Endpoint, Env: append(store.Env(), env...),
		Settings: []string{"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1", "bucket.late.write.ms=1"},
	}), proxy}
}

// live does some of everything: it ends with a cold read, after a restart on an
// empty disk, and leaves a record that no pass has covered.
func (s site) live(t *testing.T) {
	s.Do("", "topic", "create", "users", "-c", "cleanup.policy=compact")
	s.Do("", "topic", "create", "orders", "--replication-factor", "2")
	for round := range 2 {
		var lines strings.Builder
		for i := range 20 {
			fmt.Fprintf(&lines, "%s-%d:%s-%d\n", secretKey, i, secretValue, round)
		}
		s.Do(lines.String(), "produce", "users", "-K", ":")
		s.Do("", "compact", "users")
	}
	s.Do("", "erase", "--topic", "users", "--key", secretKey+"-3", "--wait")
	s.Do(secretValue, "produce", "orders") // for the stop to upload
	s.Stop()
	must.Pass(t, os.RemoveAll(s.DataDir))
	s.Start()

	s.Do("", "consume", "users")
	s.Do(secretValue, "produce", "orders")
	s.Do(secretKey+":"+secretValue, "produce", "users", "-K", ":")
	s.Do("", "compact", "users")
	s.Do(secretKey+":"+secretValue, "produce", "users", "-K", ":")

	// A client's id need not be UTF-8, and a span's text must.
	client := s.Client(kgo.ClientID("caf\xe9"), kgo.TransactionalID("transfer"))
	must.Pass(t, client.BeginTransaction())
	must.Pass(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: []byte(secretValue)}).FirstErr())
	must.Pass(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 1, -1)
	must.Pass(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), "billing", offsets))
	if s.Try("", "topic", "describe", "absent").Code == 0 {
		t.Fatal("a topic that does not exist was described")
	}
}
