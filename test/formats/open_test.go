package formats

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

const (
	user, password = "ada", "analytical-engine"
	forEver        = "9223372036854775807"
	acls           = 200
	// onlyJournaled is a value that no segment in the bucket has.
	onlyJournaled = "not in a segment"
)

var (
	written = time.UnixMilli(1_700_000_000_000)
	padding = strings.Repeat("Nuenen ", 40) // so that its batch is compressed
)

// newBroker returns one that lets no offset expire, however old the sample is.
func newBroker(t *testing.T, dir string) *firnproc.Broker {
	const superuser, secret = "admin", "of-this-test-only"
	b := firnproc.New(t, firnproc.Options{
		DataDir: filepath.Join(dir, "data"), Bucket: "file://" + filepath.Join(dir, "bucket"), User: superuser, Password: secret,
		Env: []string{"FIRN_SUPERUSER_PASSWORD=" + secret, "FIRN_USER=" + superuser, "FIRN_PASSWORD=" + secret},
	})
	b.Settings = []string{
		"listeners=SASL_PLAINTEXT://" + b.Addr, "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"offsets.retention.minutes=2147483647", "bucket.late.write.ms=1000",
	}
	return b
}

func TestEverySampleOpensWhole(t *testing.T) {
	samples, err := filepath.Glob("testdata/v*")
	if err != nil || len(samples) == 0 {
		t.Fatalf("there is no sample: %v", err)
	}
	for _, sample := range samples {
		for _, withDisk := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, with its disk: %v", filepath.Base(sample), withDisk), func(t *testing.T) {
				t.Parallel()
				dir := t.TempDir()
				must.Pass(t, os.CopyFS(dir, os.DirFS(sample)))
				b := newBroker(t, dir)
				b.Do("", "check")
				must.Equal(t, "where the bucket has the journaled value", holders(t, filepath.Join(dir, "bucket"), onlyJournaled), []string{"journal"})
				if !withDisk {
					must.Pass(t, os.RemoveAll(b.DataDir))
					b.Flags = []string{"--take-over"}
				}
				b.Start()
				expectRecords(t, b, withDisk)
				expectGroups(t, b)
				expectAccess(t, b)
				expectWorkToResume(t, b)
				b.Stop()
				b.Do("", "check")
				b.Do("", "find", "--topic", "orders", "--key", "ada", "--data-dir", b.DataDir)
			})
		}
	}
}

// holders returns the top directories of the files that contain the text.
func holders(t *testing.T, dir, text string) (tops []string) {
	files := contents(t, dir)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if top, _, _ := strings.Cut(name, "/"); strings.Contains(files[name], text) {
			tops = append(tops, top)
		}
	}
	return slices.Compact(tops)
}

// contents returns every file below a directory, by its path from there.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must.Pass(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = must.Read(t, dir, name)
		}
		return err
	}))
	return files
}

func expectRecords(t *testing.T, b *firnproc.Broker, withDisk bool) {
	users := []string{"3 ada=Paris", "4 edsger=" + padding, "5 grace", "6 alan"}
	if withDisk {
		users = append(users, "7 barbara=Boston")
	}
	must.Equal(t, "users", consume(t, b, "users"), users)
	must.Equal(t, "events", consume(t, b, "events"), []string{"1 b=uploaded", "2 c=" + onlyJournaled})
	must.Equal(t, "refunds", consume(t, b, "refunds", kgo.FetchIsolationLevel(kgo.ReadCommitted())), []string{"2 plain=yes"})
	must.Equal(t, "indexed", consume(t, b, "indexed", kgo.ConsumeStartOffset(kgo.NewOffset().At(2))), []string{"2 c=2"})
	must.Equal(t, "the topics", b.Do("", "topic", "list"), "events\nindexed\norders\nrefunds\nusers\n")
	if topic := b.Do("", "topic", "describe", "users"); !strings.Contains(topic, forEver) {
		t.Errorf("a config is lost:\n%s", topic)
	}

	// This pass reads the stored key indexes, with the stored secret.
	produce(t, b.Client(), "users", "edsger=Austin")
	b.Do("", "compact", "users")
	must.Equal(t, "users, compacted again", consume(t, b, "users")[:2], []string{"3 ada=Paris", "5 grace"})
}

func expectGroups(t *testing.T, b *firnproc.Broker) {
	admin := kadm.NewClient(b.Client())
	offsets, err := admin.FetchOffsets(t.Context(), "readers")
	must.Pass(t, err)
	committed := offsets["users"][0]
	must.Equal(t, "the group's offset", fmt.Sprint(committed.At, ", ", committed.Metadata), "4, a note")

	groups, err := admin.DescribeGroups(t.Context(), "watchers")
	must.Pass(t, err, groups.Error())
	watchers := groups["watchers"]
	must.Equal(t, "the group's assignment", fmt.Sprint(watchers.State, " ", watchers.AssignedPartitions().Sorted()), "Stable [{indexed [0]}]")
	must.Equal(t, "its member", *watchers.Members[0].InstanceID, "first")
}

func expectAccess(t *testing.T, b *firnproc.Broker) {
	found, err := kadm.NewClient(b.Client()).DescribeACLs(t.Context(), kadm.NewACLs().Allow().AllowHosts().Topics().Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral))
	must.Pass(t, err)
	must.Equal(t, "the number of ACLs", len(found[0].Described), acls)

	seen := firnproc.Run(t, []string{"FIRN_PASSWORD=" + password}, "", "topic", "list", "--brokers", b.Addr, "--user", user)
	must.Equal(t, "what the user may see", seen.Stdout+seen.Stderr, "users\n")
}

// expectWorkToResume aborts the open transaction, unless it has timed out by now. Either
// takes a coordinator that knows of it, and only then can the erasure finish.
func expectWorkToResume(t *testing.T, b *firnproc.Broker) {
	till := b.Client(kgo.TransactionalID("till"))
	must.Pass(t, till.BeginTransaction())
	produce(t, till, "orders", "next=yes")
	must.Pass(t, till.EndTransaction(t.Context(), kgo.TryCommit))
	firnproc.Eventually(t, func() error {
		if r := receipts(t, b)[0]; r.State != erasure.Done {
			return fmt.Errorf("the erasure is %+v", r)
		}
		return nil
	})
	all := receipts(t, b)
	must.Equal(t, "the matches of each erasure", [][]int64{all[0].Matches, all[1].Matches}, [][]int64{{3}, {1}})
	must.Equal(t, "orders", consume(t, b, "orders", kgo.FetchIsolationLevel(kgo.ReadCommitted())), []string{"0 committed=true", "9 next=yes"})
}

// receipts returns the newest first.
func receipts(t *testing.T, b *firnproc.Broker) []*erasure.Receipt {
	var list adminapi.Erasures
	must.Pass(t, json.Unmarshal([]byte(b.Do("", "erasures", "--json")), &list))
	return list.Erasures
}

// consume returns "OFFSET KEY=VALUE" for each record, and checks its header and time.
func consume(t *testing.T, b *firnproc.Broker, topic string, options ...kgo.Opt) (records []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), firnproc.Patience)
	defer cancel()
	client := b.Client(append(options, kgo.ConsumeTopics(topic), kgo.KeepControlRecords())...)
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	must.Pass(t, err, ends.Error())
	for next := int64(0); next < ends[topic][0].Offset; {
		fetches := client.PollFetches(ctx)
		must.Pass(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			switch next = r.Offset + 1; {
			case r.Attrs.IsControl():
			case r.Value == nil:
				records = append(records, fmt.Sprintf("%d %s", r.Offset, r.Key))
			default:
				records = append(records, fmt.Sprintf("%d %s=%s", r.Offset, r.Key, r.Value))
				must.Equal(t, "the time", r.Timestamp.UnixMilli(), written.UnixMilli())
				must.Equal(t, "the headers", r.Headers, []kgo.RecordHeader{{Key: "of", Value: r.Key}})
			}
		}
	}
	return records
}
