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
	fill(t, b)
	b.Kill()
	must.Pass(t, os.CopyFS(sample, os.DirFS(dir)))
}

// fill stores one of everything.
func fill(t *testing.T, b *firnproc.Broker) {
	ctx, client := t.Context(), b.Client()
	admin := kadm.NewClient(client)

	// Compacted segments with key indexes, a finished erasure, and a head.
	b.CreateTopic("users", 1, "cleanup.policy=compact", "delete.retention.ms="+forEver)
	produce(t, b.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression())), "users", "ada=London", "grace=Arlington", "alan=Wilmslow", "ada=Paris", "edsger="+padding)
	produce(t, client, "users", "grace")
	b.Do("", "compact", "users")
	b.Do("", "erase", "--topic", "users", "--key", "alan", "--wait")
	produce(t, client, "users", "barbara=Boston")

	// A log start inside a segment, and records that only the head and the journal have.
	b.Do("", "topic", "create", "events", "--replication-factor", "3", "-c", "retention.ms=-1")
	produce(t, client, "events", "a=deleted", "b=uploaded")
	upload(t, b, "events")
	var start kadm.Offsets
	start.AddOffset("events", 0, 1, -1)
	deleted, err := admin.DeleteRecords(ctx, start)
	must.Pass(t, err, deleted.Error())
	produce(t, client, "events", "c=journaled")

	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: "users", At: 4, LeaderEpoch: -1, Metadata: "a note"})
	must.Pass(t, admin.CommitAllOffsets(ctx, "readers", offsets))

	users, err := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: user, Password: password, Mechanism: kadm.ScramSha256, Iterations: 4096}})
	must.Pass(t, err, users.Error())
	acls, err := admin.CreateACLs(ctx, kadm.NewACLs().Allow("User:"+user).Topics("users").Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral))
	must.Pass(t, err)
	must.Pass(t, acls[0].Err)

	// A transaction of each kind. The open one holds up an erasure.
	b.Do("", "topic", "create", "orders", "--replication-factor", "3", "-c", "retention.ms=-1")
	till := b.Client(kgo.TransactionalID("till"), kgo.TransactionTimeout(15*time.Minute))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		must.Pass(t, till.BeginTransaction())
		produce(t, till, "orders", fmt.Sprint("committed=", end), "ada=private")
		must.Pass(t, till.EndTransaction(ctx, end))
	}
	upload(t, b, "orders")
	must.Pass(t, till.BeginTransaction())
	produce(t, till, "orders", "open=yes", "ada=private")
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
	must.Pass(t, os.RemoveAll(filepath.Join(b.DataDir, "scratch")))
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
