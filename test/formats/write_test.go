package formats

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

var write = flag.Bool("write", false, "write the sample of the current format version, if there is none")

func TestTheCurrentFormatHasASample(t *testing.T) {
	sample := fmt.Sprint("testdata/v", format.Version)
	if _, err := os.Stat(sample); err == nil {
		return
	} else if !*write {
		t.Fatalf("%v; give -write", err)
	}
	dir := t.TempDir()
	b := newBroker(t, dir)
	b.Start()
	loseDisk(t, b)
	fill(t, b)
	b.Kill()
	must.Pass(t, os.CopyFS(sample, os.DirFS(dir)))
}

// loseDisk leaves a sealed journal and a retired data directory.
func loseDisk(t *testing.T, b *firnproc.Broker) {
	b.Do("", "topic", "create", "events", "--replication-factor", "3", "-c", "retention.ms=-1")
	client := b.Client()
	produce(t, client, "events", "a=deleted", "b=uploaded")
	client.Close()
	b.Kill()
	must.Pass(t, os.RemoveAll(b.DataDir))
	b.Flags = []string{"--take-over"}
	b.Start()
}

// fill stores one of everything.
func fill(t *testing.T, b *firnproc.Broker) {
	client := b.Client()
	admin := kadm.NewClient(client)

	// Compacted segments with key indexes, a finished erasure, and a head.
	b.CreateTopic("users", 1, "cleanup.policy=compact", "delete.retention.ms="+forEver)
	produce(t, b.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression())), "users", "ada=London", "grace=Arlington", "alan=Wilmslow", "ada=Paris", "edsger="+padding)
	produce(t, client, "users", "grace")
	b.Do("", "compact", "users")
	b.Do("", "erase", "--topic", "users", "--key", "alan", "--wait")
	produce(t, client, "users", "barbara=Boston")

	// A log start inside a segment.
	var start kadm.Offsets
	start.AddOffset("events", 0, 1, -1)
	deleted, err := admin.DeleteRecords(t.Context(), start)
	must.Pass(t, err, deleted.Error())

	// The mark of a deleted topic.
	b.CreateTopic("former", 1)
	produce(t, client, "former", "a=gone")
	upload(t, b, "former")
	b.Do("", "topic", "delete", "former")

	// A closed segment whose local indexes have entries.
	b.CreateTopic("indexed", 1, "index.interval.bytes=1", "retention.ms=-1")
	for _, pair := range []string{"a=0", "b=1", "c=2"} {
		produce(t, client, "indexed", pair)
	}
	upload(t, b, "indexed")

	fillGroups(t, b, admin)
	fillAccess(t, admin)
	fillTransactions(t, b)

	// This comes last, since an erasure has the journal's records uploaded.
	produce(t, client, "events", "c="+onlyJournaled)
	must.Pass(t, os.RemoveAll(filepath.Join(b.DataDir, "scratch")))
}

// fillGroups leaves a group with an offset, and one with a member.
func fillGroups(t *testing.T, b *firnproc.Broker, admin *kadm.Client) {
	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: "users", At: 4, LeaderEpoch: -1, Metadata: "a note"})
	must.Pass(t, admin.CommitAllOffsets(t.Context(), "readers", offsets))

	member := b.Client(kgo.ConsumerGroup("watchers"), kgo.InstanceID("first"), kgo.ConsumeTopics("indexed"), kgo.SessionTimeout(30*time.Minute), kgo.DisableAutoCommit())
	must.Pass(t, member.PollFetches(t.Context()).Err())
}

// fillAccess leaves a user, and so many ACLs that the catalog is compressed.
func fillAccess(t *testing.T, admin *kadm.Client) {
	users, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Password: password, Mechanism: kadm.ScramSha256, Iterations: 4096}})
	must.Pass(t, err, users.Error())
	topics := []string{"users"}
	for len(topics) < acls {
		topics = append(topics, fmt.Sprint("unborn-", len(topics)))
	}
	created, err := admin.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:"+user).Topics(topics...).Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral))
	must.Pass(t, err)
	for _, acl := range created {
		must.Pass(t, acl.Err)
	}
}

// fillTransactions leaves one of each kind. The open one holds up an erasure.
func fillTransactions(t *testing.T, b *firnproc.Broker) {
	b.Do("", "topic", "create", "orders", "--replication-factor", "3", "-c", "retention.ms=-1")
	till := b.Client(kgo.TransactionalID("till"), kgo.TransactionTimeout(15*time.Minute))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		must.Pass(t, till.BeginTransaction())
		produce(t, till, "orders", fmt.Sprint("committed=", end), "ada=private")
		must.Pass(t, till.EndTransaction(t.Context(), end))
	}
	upload(t, b, "orders")

	// An aborted one, whose marker is in the segment after its record.
	b.CreateTopic("refunds", 1, "retention.ms=-1")
	must.Pass(t, till.BeginTransaction())
	produce(t, till, "refunds", "straddles=yes")
	upload(t, b, "refunds")
	must.Pass(t, till.EndTransaction(t.Context(), kgo.TryAbort))

	must.Pass(t, till.BeginTransaction())
	produce(t, till, "orders", "open=yes", "ada=private") // which waits for that marker
	produce(t, b.Client(), "refunds", "plain=yes")
	upload(t, b, "refunds")
	b.Do("", "erase", "--topic", "orders", "--key", "ada")
	firnproc.Eventually(t, func() error {
		if status := b.Do("", "status"); !strings.Contains(status, "has a transaction open") {
			return fmt.Errorf("the transaction holds up nothing:\n%s", status)
		}
		return nil
	})
	if state := receipts(t, b)[0].State; state == erasure.Done {
		t.Fatalf("the erasure is %s", state)
	}
}

// upload has a topic that is not compacted put in the bucket.
func upload(t *testing.T, b *firnproc.Broker, topic string) {
	t.Helper()
	b.Do("", "compact", topic)
}

// produce takes KEY=VALUE, or KEY for a tombstone.
func produce(t *testing.T, client *kgo.Client, topic string, pairs ...string) {
	t.Helper()
	var records []*kgo.Record
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		r := &kgo.Record{Topic: topic, Key: []byte(key), Timestamp: written, Headers: []kgo.RecordHeader{{Key: "of", Value: []byte(key)}}}
		if found {
			r.Value = []byte(value)
		}
		records = append(records, r)
	}
	must.Pass(t, client.ProduceSync(t.Context(), records...).FirstErr())
}
