package broker

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/config"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/testkit/firnproc"
)

// expectRefusal checks that a start fails with one line that mentions the words.
func expectRefusal(t *testing.T, c Config, words ...string) {
	t.Helper()
	b, err := Start(t.Context(), c)
	if err == nil {
		_ = b.Close(t.Context())
		t.Fatal("the broker started")
	}
	expectMention(t, err.Error(), words...)
	expectEqual(t, "line breaks", strings.Count(err.Error(), "\n"), 0)
}

// tree lists what is at and under root.
func tree(root string) (paths []string) {
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func TestABadFlagIsNamedBeforeTheDiskIsTouched(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for name, tc := range map[string]struct {
		edit  func(*Config)
		words []string
	}{
		"a used Kafka port":       {func(c *Config) { c.Listen = taken.Addr().String() }, []string{"in use", "--listen"}},
		"a used admin port":       {func(c *Config) { c.Admin = taken.Addr().String() }, []string{"in use", "--admin"}},
		"a port alone":            {func(c *Config) { c.Listen = "9092" }, []string{"--listen", "HOST:PORT"}},
		"a port out of range":     {func(c *Config) { c.Advertise = "kafka:99999" }, []string{"--advertise", "65535"}},
		"advertising everywhere":  {func(c *Config) { c.Advertise = "0.0.0.0:9092" }, []string{"--advertise"}},
		"a negative node id":      {func(c *Config) { c.NodeID = -2 }, []string{"--node-id"}},
		"an endpoint alone":       {func(c *Config) { c.S3Endpoint = "http://" + taken.Addr().String() }, []string{"--bucket"}},
		"a bucket that is no URL": {func(c *Config) { c.Bucket = "logs" }, []string{"s3://NAME"}},
		"a misspelt setting":      {func(c *Config) { c.Settings["num.partition"] = "1" }, []string{"num.partitions"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := testConfig(t)
			tc.edit(&c)
			expectRefusal(t, c, tc.words...)
			expectEqual(t, "files", tree(c.DataDir), nil)
		})
	}
}

func TestAFailedStartFreesItsPorts(t *testing.T) {
	b := start(t)
	b.stop()
	c := b.config
	c.Listen, c.Admin, c.Bucket = b.Addr(), b.AdminAddr(), "logs"
	expectRefusal(t, c)
	c.Bucket = ""
	startWith(t, c)
}

func TestAForeignDataDirectoryIsLeftAsItWas(t *testing.T) {
	c := testConfig(t)
	c.DataDir = t.TempDir()
	if err := os.WriteFile(filepath.Join(c.DataDir, "meta.properties"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	before := tree(c.DataDir)
	expectRefusal(t, c, c.DataDir)
	expectEqual(t, "files", tree(c.DataDir), before)
}

func TestADataDirectoryOfAnotherBucketGetsNoBucketInside(t *testing.T) {
	c := testConfig(t)
	c.Bucket = "file://" + t.TempDir()
	b := startWith(t, c)
	b.create("t", 1)
	b.produce("t", 0, batchOf("a"))

	forgetful := c
	forgetful.Bucket = ""
	expectRefusal(t, forgetful, "locked")
	b.stop()
	expectRefusal(t, forgetful, "--bucket")
	expectEqual(t, "files", tree(filepath.Join(c.DataDir, "bucket")), nil)
	expectEqual(t, "values", startWith(t, c).readAll("t"), []string{"a"})
}

func TestTheDefaultBucketIsInTheDataDirectoryAndNothingIsKeptTwice(t *testing.T) {
	c := testConfig(t, "upload.max.lag.ms=1")
	c.DataDir = filepath.Join(t.TempDir(), "100% #1?")
	b := startWith(t, c)
	expectEqual(t, "local", isDirectory(b.Config().Bucket), true)
	b.create("t", 1)
	b.produce("t", 0, batchOf("a"))
	eventually(t, "the local copy is gone", func() bool { return b.offset("t", earliestLocal) == 1 })
	expectMention(t, strings.Join(tree(filepath.Join(c.DataDir, "bucket")), " "), ".seg")
	expectEqual(t, "values", b.readAll("t"), []string{"a"})
}

func TestAfterCloseTheBucketAloneIsEnough(t *testing.T) {
	c := testConfig(t)
	c.Bucket = "file://" + t.TempDir()
	b := startWith(t, c)
	b.create("kept", 1, "retention.ms=-1")
	b.produce("kept", 0, batchOf("a"))
	b.tryProduce(withAcks(acksLeader, produceRequest("kept", 0, batchOf("b"))))
	b.stop()
	b.stop()

	c.DataDir = t.TempDir()
	b = startWith(t, c)
	expectEqual(t, "values", b.readAll("kept"), []string{"a", "b"})
	expectEqual(t, "retention", b.configOf("kept", "retention.ms"), "-1")
}

func TestCloseAnswersALongPoll(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	req := waiting(fetchRequest("t", 0))
	b.conn.Send(req)
	awaitLongPolls(t, 1)
	b.stop()
	expectCode(t, b.fetched(req)[0].ErrorCode, nil)
	b.conn.ExpectClosed()
}

func TestACloseThatIsCutShortSaysSoAndLosesNothing(t *testing.T) {
	b, _, bucket := startFaulty(t)
	b.create("t", 1)
	b.produce("t", 0, batchOf("a"))
	puts := holdBucket(t, bucket, fakebucket.Put)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-puts.reached; cancel() }()
	if b.Close(ctx) == nil {
		t.Fatal("Close claims to have uploaded everything")
	}
	puts.open()
	expectEqual(t, "values", startWith(t, b.config).readAll("t"), []string{"a"})
}

func TestClientsAreToldAnAddressTheyCanReach(t *testing.T) {
	name, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		listen, given string
		want          string
	}{
		{"localhost:0", "", "localhost:4000"},
		{"[::1]:4000", "", "[::1]:4000"},
		{":4000", "", name + ":4000"},
		{"0.0.0.0:4000", "", name + ":4000"},
		{"[::]:4000", "", name + ":4000"},
		{":4000", "kafka:9092", "kafka:9092"},
		{":0", "kafka:0", "kafka:4000"},
	} {
		got, err := advertise("--advertise", &config.Listener{Listen: tc.listen, Advertise: tc.given}, 4000)
		expectEqual(t, "error", err, nil)
		expectEqual(t, tc.listen+" "+tc.given, got.Address(), tc.want)
	}
}

func TestEmptyFieldsFallBackOnTheSettings(t *testing.T) {
	dir := t.TempDir()
	b := startWith(t, Config{Settings: pairs([]string{
		"log.dirs=" + dir, "listeners=PLAINTEXT://127.0.0.1:0", "admin.address=127.0.0.1:0",
		"advertised.listeners=PLAINTEXT://localhost:19092", "node.id=0", "broker.rack=east",
	})})
	expectEqual(t, "directory and address", []string{b.Config().DataDir, b.Config().Advertise}, []string{dir, "localhost:19092"})
	expectEqual(t, "brokers", ask[*kmsg.MetadataResponse](b.client, metadataRequest()).Brokers,
		[]kmsg.MetadataResponseBroker{{NodeID: 0, Host: "localhost", Port: 19092, Rack: new("east")}})
}

func TestTheLimitsOnConnectionsAreSettings(t *testing.T) {
	b := start(t, "max.connections=1", "socket.request.max.bytes=1000")
	b.create("t", 1)
	b.dial().conn.ExpectClosed()
	b.conn.Send(produceRequest("t", 0, make([]byte, 1000)))
	b.conn.ExpectClosed()
	start(t, "connections.max.idle.ms=1").conn.ExpectClosed()
}

func TestClientsCannotUseUpTheFileDescriptors(t *testing.T) {
	var limit syscall.Rlimit
	expectEqual(t, "error", syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit), nil)
	expectEqual(t, "error", syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 150, Max: limit.Max}), nil)
	t.Cleanup(func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) })

	b := start(t)
	b.create("t", 1)
	for range 49 {
		b.dial().offset("t", latest)
	}
	b.dial().conn.ExpectClosed()
	b.produce("t", 0, batchOf("a"))
}

func TestEachSettingOfEncryptionReachesTheBucket(t *testing.T) {
	for _, setting := range []string{"s3.sse=AES256", "s3.sse.kms.key.id=k", "s3.sse.bucket.key=true"} {
		_, err := Start(t.Context(), testConfig(t, setting)) // which a directory cannot honour
		name, _, _ := strings.Cut(setting, "=")
		expectMention(t, fmt.Sprint(err), name)
	}
}

func TestABrokersConfigStartsItAgainWhereItWas(t *testing.T) {
	c := testConfig(t, "node.id=0", "upload.max.lag.ms=1")
	c.DataDir, c.Admin, c.TakeOver = filepath.Join(t.TempDir(), "100% #1?"), firnproc.ReserveAddr(t), true
	b := startWith(t, c)
	b.create("t", 1)
	b.produce("t", 0, batchOf("a"))
	b.stop()

	again := startWith(t, b.Config())
	expectEqual(t, "node and take-over", []any{again.Config().NodeID, again.Config().TakeOver}, []any{int32(0), false})
	expectEqual(t, "summary", again.Summary(), b.Summary())
	expectEqual(t, "values", again.readAll("t"), []string{"a"})
}

func TestTheSummaryLeadsWithWhatADefaultTopicWouldLose(t *testing.T) {
	for factor, want := range map[string]string{"1": "the records that are not uploaded yet: the last 15m", "3": "nothing of a topic"} {
		b, _, _ := startFaulty(t, "default.replication.factor="+factor)
		expectMention(t, b.Summary(), "Losing this disk would lose "+want)
	}
}
