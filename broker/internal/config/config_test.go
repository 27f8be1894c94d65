package config

import (
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/cluster"
	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/internal/topicconfig"
)

// values reads "name=value name=value".
func values(text string) map[string]string {
	m := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		m[name] = value
	}
	return m
}

func parse(t *testing.T, text string) (s *Settings, warning string) {
	t.Helper()
	s, warnings, err := Parse(values(text))
	if err != nil || len(warnings) > 1 {
		t.Fatalf("%s: %d warnings, %v", text, len(warnings), err)
	}
	return s, strings.Join(warnings, "")
}

func refuses(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if _, _, err := Parse(values(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func hasFields(t *testing.T, got *Settings, want Settings) {
	t.Helper()
	want.given, want.TopicDefaults = got.given, got.TopicDefaults
	want.PeerListener, want.AdminListener = want.Listeners[0], want.Listeners[0]
	if !reflect.DeepEqual(*got, want) {
		t.Errorf("got  %+v\nwant %+v", *got, want)
	}
}

func TestTheDefaults(t *testing.T) {
	s, warning := parse(t, "")
	hasFields(t, s, Settings{
		Listeners: []*Listener{{Name: "PLAINTEXT"}}, Auth: auth.Config{Superuser: "admin", FailureDelay: 100 * time.Millisecond}, LoginTimeout: 10 * time.Second,
		MaxConnectionsPerIP: 1<<31 - 1, RequestMemoryBytes: 256 << 20,
		NodeID: -1, NumPartitions: 1, DefaultReplicationFactor: 1, AutoCreateTopics: true, DeleteTopics: true,
		SocketRequestMaxBytes: 100 << 20, FetchMaxBytes: 55 << 20, MaxConnections: 1<<31 - 1, ConnectionsMaxIdle: 10 * time.Minute,
		UploadMaxLag: 15 * time.Minute, ProducerExpiry: 24 * time.Hour, ObjectBytes: 64 << 20, CacheBytes: 256 << 20, CompactionMemoryBytes: 128 << 20,
		Etcd: cluster.Etcd{Prefix: "/firn"}, SessionTimeout: 5 * time.Second, JournalInterval: 50 * time.Millisecond, JournalBytes: 4 << 30,
		FetchSessions: 1000, OffsetsPartitions: 8, OffsetsSegmentBytes: 100 << 20, OffsetsTimeout: 5 * time.Second,
		Groups: group.Config{
			InitialDelayMs: 3000, MinSessionMs: 6000, MaxSessionMs: 1_800_000, MaxSize: 1<<31 - 1, MaxMetadataBytes: 4096,
			RetentionMs: 7 * 24 * 3_600_000, RetentionCheckMs: 600_000,
		},
		Transactions: txn.Config{MaxTimeoutMs: 900_000, ExpiryMs: 7 * 24 * 3_600_000, GraceMs: 10_000}, TransactionPartitions: 8, TransactionSegmentBytes: 100 << 20,
	})
	if warning != "" {
		t.Error(warning)
	}
}

func TestEachSettingReachesItsField(t *testing.T) {
	s, warning := parse(t, `log.dir=/old log.dirs=/data listeners=PLAINTEXT://127.0.0.1:1 advertised.listeners=PLAINTEXT://[::1]:2 admin.address=127.0.0.1:3
		bucket=s3://b/p s3.endpoint=http://127.0.0.1:4 broker.rack=r node.id=0 num.partitions=5 default.replication.factor=6
		auto.create.topics.enable=false delete.topic.enable=false socket.request.max.bytes=7 fetch.max.bytes=8000 max.connections=9
		connections.max.idle.ms=10 upload.max.lag.ms=11 producer.id.expiration.ms=12 object.bytes=13KiB cache.bytes=14
		compaction.memory.bytes=15MiB local.disk.bytes=16GB log.cleaner.io.max.bytes.per.second=17.5 log.cleaner.threads=18 log.segment.bytes=19
		max.incremental.fetch.session.cache.slots=20 group.initial.rebalance.delay.ms=21 group.min.session.timeout.ms=22 group.max.session.timeout.ms=23
		group.max.size=24 offset.metadata.max.bytes=25 offsets.retention.minutes=26 offsets.retention.check.interval.ms=27
		offsets.commit.timeout.ms=28 offsets.topic.num.partitions=29 offsets.topic.segment.bytes=30
		transaction.max.timeout.ms=31 transactional.id.expiration.ms=32 transaction.abort.timed.out.transaction.cleanup.interval.ms=33
		transaction.state.log.num.partitions=34 transaction.state.log.segment.bytes=35
		etcd.endpoints=a:1,b:2 etcd.prefix=/p etcd.ca.file=ca etcd.cert.file=cert etcd.key.file=key etcd.user=u etcd.password.file=pw
		broker.session.timeout.ms=36000 journal.interval.ms=37 journal.max.bytes=38MiB
		max.connections.per.ip=39 max.connections.per.ip.overrides=10.0.0.1:40,[::1]:41 queued.max.request.bytes=42
		connection.authentication.timeout.ms=43 connection.failed.authentication.delay.ms=44 s3.sse=aws:kms s3.sse.kms.key.id=k s3.sse.bucket.key=true`)
	hasFields(t, s, Settings{
		MaxConnectionsPerIP: 39, MaxConnectionsOverrides: map[netip.Addr]int{netip.MustParseAddr("10.0.0.1"): 40, netip.IPv6Loopback(): 41}, RequestMemoryBytes: 42,
		LoginTimeout: 43 * time.Millisecond, Auth: auth.Config{Superuser: "admin", FailureDelay: 44 * time.Millisecond}, Encryption: "aws:kms", KMSKeyID: "k", BucketKey: true,
		Listeners:      []*Listener{{Name: "PLAINTEXT", Listen: "127.0.0.1:1", Advertise: "[::1]:2"}},
		Etcd:           cluster.Etcd{Endpoints: []string{"a:1", "b:2"}, Prefix: "/p", CAFile: "ca", CertFile: "cert", KeyFile: "key", User: "u", PasswordFile: "pw"},
		SessionTimeout: 36 * time.Second, JournalInterval: 37 * time.Millisecond, JournalBytes: 38 << 20,
		Transactions: txn.Config{MaxTimeoutMs: 31, ExpiryMs: 32, GraceMs: 33}, TransactionPartitions: 34, TransactionSegmentBytes: 35,
		Groups:        group.Config{InitialDelayMs: 21, MinSessionMs: 22, MaxSessionMs: 23, MaxSize: 24, MaxMetadataBytes: 25, RetentionMs: 26 * 60_000, RetentionCheckMs: 27},
		FetchSessions: 20, OffsetsTimeout: 28 * time.Millisecond, OffsetsPartitions: 29, OffsetsSegmentBytes: 30,
		DataDir: "/data", Admin: "127.0.0.1:3", Bucket: "s3://b/p", S3Endpoint: "http://127.0.0.1:4", Rack: "r",
		NumPartitions: 5, DefaultReplicationFactor: 6, SocketRequestMaxBytes: 7, FetchMaxBytes: 8000, MaxConnections: 9,
		ConnectionsMaxIdle: 10 * time.Millisecond, UploadMaxLag: 11 * time.Millisecond, ProducerExpiry: 12 * time.Millisecond,
		ObjectBytes: 13 << 10, CacheBytes: 14, CompactionMemoryBytes: 15 << 20, LocalDiskBytes: 16e9, CleanerBytesPerSecond: 17.5, CleanerThreads: 18,
	})
	if topic, _ := s.TopicDefaults.Resolve(nil); topic.SegmentBytes != 19 || warning != "" {
		t.Errorf("segment.bytes is %d; warning %q", topic.SegmentBytes, warning)
	}
}

func TestKafkasWaysToSayUnlimitedOverflowNothing(t *testing.T) {
	s, _ := parse(t, "connections.max.idle.ms=-1 upload.max.lag.ms=9223372036854775807 log.cleaner.io.max.bytes.per.second=1.7976931348623157E308 broker.id=-1 node.id=4")
	if s.ConnectionsMaxIdle != 0 || s.UploadMaxLag < 50*365*24*time.Hour || s.CleanerBytesPerSecond != 0 || s.NodeID != 4 {
		t.Errorf("got %+v", s)
	}
}

func TestAKRaftNodesSettingsStartWithOneWarning(t *testing.T) {
	s, warning := parse(t, `process.roles=broker,controller node.id=7 controller.quorum.bootstrap.servers=localhost:9093
		listeners=PLAINTEXT://:9092,CONTROLLER://:9093 advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
		inter.broker.listener.name=PLAINTEXT controller.listener.names=CONTROLLER
		listener.security.protocol.map=CONTROLLER:SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
		listener.name.controller.ssl.keystore.password=hunter2 sasl.enabled.mechanisms=PLAIN authorizer.class.name=
		num.io.threads=8 offsets.topic.replication.factor=1 min.insync.replicas=2 log.dirs=/a,/b log.retention.hours=168`)
	if l := s.Listeners[0]; len(s.Listeners) != 1 || l.Listen != ":9092" || l.Advertise != "localhost:9092" || s.NodeID != 7 || s.DataDir != "/a" {
		t.Errorf("got %+v", s)
	}
	for text, want := range map[string]bool{"process.roles": true, "num.io.threads": true, "min.insync.replicas": true, "/b": true, "hunter2": false, "log.retention.hours": false} {
		if strings.Contains(warning, text) != want {
			t.Errorf("mention of %s should be %v: %s", text, want, warning)
		}
	}
}

func TestAZooKeeperBrokersSettingsStart(t *testing.T) {
	if s, warning := parse(t, "broker.id=0 zookeeper.connect=localhost:2181"); s.NodeID != 0 || !strings.Contains(warning, "zookeeper.connect") {
		t.Errorf("node %d, warning %q", s.NodeID, warning)
	}
}

func TestOfSeveralListenersTheClientsIsFirst(t *testing.T) {
	s, warning := parse(t, `listeners=QUORUM://:1,internal://:2,external://:3 advertised.listeners=INTERNAL://in:2,EXTERNAL://:4
		controller.listener.names=QUORUM inter.broker.listener.name=INTERNAL listener.security.protocol.map=INTERNAL:PLAINTEXT,EXTERNAL:plaintext`)
	host, _ := os.Hostname()
	want := []*Listener{{Name: "EXTERNAL", Listen: ":3", Advertise: host + ":4"}, {Name: "INTERNAL", Listen: ":2", Advertise: "in:2"}}
	if !reflect.DeepEqual(s.Listeners, want) || s.PeerListener != s.Listeners[1] || warning != "" {
		t.Errorf("the listeners are %+v and %+v; warning %q", s.Listeners[0], s.PeerListener, warning)
	}
}

func TestMistakesAreRefusedWithTheirCure(t *testing.T) {
	refuses(t, map[string]string{
		"num.partitons=3":                          "the nearest is num.partitions",
		"log.retention.hour=1 cache.byte=1":        "the nearest is cache.bytes; unknown setting \"log.retention.hour\": the nearest is log.retention.hours",
		"ssl.keystore.pasword=hunter2":             "the nearest is ssl.keystore.password",
		"retention.ms=1":                           "a broker takes log.retention.ms",
		"num.partitions=0":                         `num.partitions="0"`,
		"num.partitions=${N}":                      "whole number",
		"log.segment.bytes=1GiB":                   "no unit",
		"cache.bytes=256M":                         "such as 256MiB",
		"node.id=1 broker.id=2":                    "keep only node.id",
		"group.max.session.timeout.ms=5000":        "no consumer could join",
		"listeners=127.0.0.1:9092":                 "NAME://HOST:PORT",
		"listeners=PLAINTEXT://:65536":             "NAME://HOST:PORT",
		"listeners=OUTSIDE://:9092":                "add OUTSIDE:PLAINTEXT",
		"listeners=CONTROLLER://:9093":             "only a controller's",
		"advertised.listeners=PLAINTEXT://[::]:92": "no client can connect",
		"listeners=PLAINTEXT://:1 advertised.listeners=B://b:1 listener.security.protocol.map=B:PLAINTEXT": "the same name",
	})
}

func TestDescribeShowsWhatIsInForce(t *testing.T) {
	s, _ := parse(t, "num.partitions=3 listeners=PLAINTEXT://:1 ssl.key.password=hunter2")
	s.Listeners[0].Listen, s.NodeID = "127.0.0.1:2", 5 // as flags do
	described := map[string]topicconfig.Entry{}
	for _, e := range s.Describe() {
		if _, twice := described[e.Name]; twice || e.Value == "hunter2" {
			t.Errorf("%s is described twice, or is a secret", e.Name)
		}
		described[e.Name] = e
	}
	for name, want := range map[string]topicconfig.Entry{
		"num.partitions":             {Value: "3", Source: topicconfig.SourceBroker},
		"listeners":                  {Value: "PLAINTEXT://127.0.0.1:2", Source: topicconfig.SourceBroker},
		"broker.id":                  {Value: "5", Source: topicconfig.SourceBroker},
		"default.replication.factor": {Value: "1", Source: topicconfig.SourceDefault},
		"cache.bytes":                {Value: "268435456", Source: topicconfig.SourceDefault},
		"message.max.bytes":          {Value: "1048588", Source: topicconfig.SourceDefault},
		"broker.rack":                {Null: true, Source: topicconfig.SourceDefault},
	} {
		if e := described[name]; e.Value != want.Value || e.Source != want.Source || e.Null != want.Null {
			t.Errorf("%s: got %+v", name, e)
		}
	}
}
