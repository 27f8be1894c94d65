package config

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/setting"
)

// A row is one setting that has an effect.
type row struct {
	name     string
	kind     setting.Kind
	fallback string // "": unset
	doc      string
	set      func(*Settings, setting.Value) // nil: readListeners or readSecurity reads it
}

const (
	maxCleanerThreads     = 256
	maxInternalPartitions = 1000
)

// table is applied in order, so of two names for one field the later wins.
// The defaults of topics are in package topicconfig.
var table = slices.Concat(generalTable, securityTable)

var generalTable = []row{
	{
		"listeners", setting.List, "",
		"Where to serve Kafka clients, each as NAME://HOST:PORT. The flag --listen moves the first.", nil,
	}, {
		"advertised.listeners", setting.List, "",
		"The address that each listener's clients are told to use. The flag --advertise sets the first.", nil,
	}, {
		"listener.security.protocol.map", setting.List, "",
		"The protocol of each listener that is not named for one, as NAME:PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.", nil,
	}, {
		"controller.listener.names", setting.List, "",
		"Listeners to ignore, besides one named CONTROLLER.", nil,
	}, {
		"inter.broker.listener.name", setting.String, "",
		"The listener at which other brokers reach this one. It does not count as the first, if there is another.", nil,
	}, {
		"security.inter.broker.protocol", setting.String, "",
		"Chooses that listener by its protocol. With neither setting, it is the first.", nil,
	}, {
		"security.protocol", setting.String, "",
		"The same, if security.inter.broker.protocol is unset.", nil,
	}, {
		"admin.listener.name", setting.String, "",
		"The listener whose TLS and authentication the admin port takes. Unset, it is the best protected.", nil,
	}, {
		"admin.address", setting.String, "",
		"Where to serve the admin HTTP API, as HOST:PORT. The flag is --admin.",
		func(s *Settings, v setting.Value) { s.Admin = v.Text },
	}, {
		"log.dir", setting.List, "",
		"The data directory, unless log.dirs is set.", setDataDir,
	}, {
		"log.dirs", setting.List, "",
		"The data directory. Of several, the first is used. The flag is --data-dir.", setDataDir,
	}, {
		"bucket", setting.String, "",
		"The bucket, as s3://NAME/PREFIX or file:///DIR. The flag is --bucket.",
		func(s *Settings, v setting.Value) { s.Bucket = v.Text },
	}, {
		"s3.endpoint", setting.String, "",
		"The URL of an S3 server other than AWS. The flag is --s3-endpoint.",
		func(s *Settings, v setting.Value) { s.S3Endpoint = v.Text },
	}, {
		"s3.sse", setting.OneOf("", "AES256", "aws:kms"), "",
		"How the store is to encrypt each object: AES256 for SSE-S3, or aws:kms for SSE-KMS.",
		func(s *Settings, v setting.Value) { s.Encryption = v.Text },
	}, {
		"s3.sse.kms.key.id", setting.String, "",
		"The key for aws:kms, if not the store's default.",
		func(s *Settings, v setting.Value) { s.KMSKeyID = v.Text },
	}, {
		"s3.sse.bucket.key", setting.Bool, "false",
		"Whether to ask for an S3 Bucket Key, which spares most calls to KMS.",
		func(s *Settings, v setting.Value) { s.BucketKey = v.Bool },
	}, {
		"broker.id", setting.Int(-1), "",
		"The older name of node.id.",
		func(s *Settings, v setting.Value) { s.NodeID = int32(v.Int) },
	}, {
		"node.id", setting.Int(0), "",
		"This broker's id. The flag is --node-id.",
		func(s *Settings, v setting.Value) { s.NodeID = int32(v.Int) },
	}, {
		"broker.rack", setting.String, "",
		"The rack that is reported to clients. A cluster spreads each topic over racks.",
		func(s *Settings, v setting.Value) { s.Rack = v.Text },
	}, {
		"etcd.endpoints", setting.List, "",
		"The URLs of etcd, which make this broker one of a cluster. The flag is --etcd.",
		func(s *Settings, v setting.Value) { s.Etcd.Endpoints = v.List },
	}, {
		"etcd.prefix", setting.String, "/firn",
		"What the cluster's keys in etcd start with. The flag is --etcd-prefix.",
		func(s *Settings, v setting.Value) { s.Etcd.Prefix = v.Text },
	}, {
		"etcd.ca.file", setting.String, "",
		"The PEM certificates to trust for etcd, in place of the system's. The flag is --etcd-ca.",
		func(s *Settings, v setting.Value) { s.Etcd.CAFile = v.Text },
	}, {
		"etcd.cert.file", setting.String, "",
		"The PEM certificate to show to etcd. The flag is --etcd-cert.",
		func(s *Settings, v setting.Value) { s.Etcd.CertFile = v.Text },
	}, {
		"etcd.key.file", setting.String, "",
		"The PEM key of that certificate. The flag is --etcd-key.",
		func(s *Settings, v setting.Value) { s.Etcd.KeyFile = v.Text },
	}, {
		"etcd.user", setting.String, "",
		"The user for etcd. The flag is --etcd-user.",
		func(s *Settings, v setting.Value) { s.Etcd.User = v.Text },
	}, {
		"etcd.password.file", setting.String, "",
		"A file that holds that user's password. The flag is --etcd-password-file.",
		func(s *Settings, v setting.Value) { s.Etcd.PasswordFile = v.Text },
	}, {
		"broker.session.timeout.ms", setting.IntBetween(1000, time.Hour.Milliseconds()), "5000",
		"The lease in etcd, after which a silent broker is fenced. It is rounded up to whole seconds.",
		func(s *Settings, v setting.Value) { s.SessionTimeout = duration(v) },
	}, {
		"journal.interval.ms", setting.IntBetween(0, time.Minute.Milliseconds()), "50",
		"The least time between journal objects, unless one is full.",
		func(s *Settings, v setting.Value) { s.JournalInterval = duration(v) },
	}, {
		"journal.max.bytes", setting.Size(1<<10, math.MaxInt64), "4GiB",
		"The most that a broker's journal holds. Uploads are forced at three quarters of it.",
		func(s *Settings, v setting.Value) { s.JournalBytes = v.Int },
	}, {
		"num.partitions", setting.IntBetween(1, catalog.MaxPartitions), "1",
		"The partitions of a topic that is created without a number.",
		func(s *Settings, v setting.Value) { s.NumPartitions = int32(v.Int) },
	}, {
		"default.replication.factor", setting.IntBetween(1, math.MaxInt16), "1",
		"The replication factor of a topic that is created without one. In a cluster it is 3 unless set.",
		func(s *Settings, v setting.Value) { s.DefaultReplicationFactor = int16(v.Int) },
	}, {
		"auto.create.topics.enable", setting.Bool, "true",
		"Whether a client that asks for an unknown topic may create it.",
		func(s *Settings, v setting.Value) { s.AutoCreateTopics = v.Bool },
	}, {
		"delete.topic.enable", setting.Bool, "true",
		"Whether topics may be deleted.",
		func(s *Settings, v setting.Value) { s.DeleteTopics = v.Bool },
	}, {
		"socket.request.max.bytes", setting.Int(1), "104857600",
		"The largest request.",
		func(s *Settings, v setting.Value) { s.SocketRequestMaxBytes = int(v.Int) },
	}, {
		"fetch.max.bytes", setting.Int(1024), "57671680",
		"The most record bytes in the answer to a fetch. One larger batch is still sent.",
		func(s *Settings, v setting.Value) { s.FetchMaxBytes = int(v.Int) },
	}, {
		"max.connections", setting.Int(1), "2147483647",
		"The most Kafka connections that are open at once.",
		func(s *Settings, v setting.Value) { s.MaxConnections = int(v.Int) },
	}, {
		"max.connections.per.ip", setting.Int(0), "2147483647",
		"The most Kafka connections from one address.",
		func(s *Settings, v setting.Value) { s.MaxConnectionsPerIP = int(v.Int) },
	}, {
		"max.connections.per.ip.overrides", addressLimits, "",
		"Other limits for some addresses, as ADDRESS:COUNT.",
		func(s *Settings, v setting.Value) { s.MaxConnectionsOverrides, _ = parseAddressLimits(v.List) },
	}, {
		"queued.max.request.bytes", setting.Long(-1), "268435456",
		"The memory for all requests and responses in flight. -1 and 0 take the default.",
		func(s *Settings, v setting.Value) { s.RequestMemoryBytes = cmp.Or(max(v.Int, 0), 256<<20) },
	}, {
		"connection.authentication.timeout.ms", setting.Int(1), "10000",
		"How long a new connection may take over its TLS handshake and its login.",
		func(s *Settings, v setting.Value) { s.LoginTimeout = duration(v) },
	}, {
		"connection.failed.authentication.delay.ms", setting.Int(0), "100",
		"How long a failed login waits for its answer.",
		func(s *Settings, v setting.Value) { s.Auth.FailureDelay = duration(v) },
	}, {
		"connections.max.idle.ms", setting.Long(-1), "600000",
		"How long a silent connection stays open. -1 is for ever.",
		func(s *Settings, v setting.Value) { s.ConnectionsMaxIdle = duration(v) },
	}, {
		"producer.id.expiration.ms", setting.Int(1), "86400000",
		"How long a partition remembers an idempotent producer that has gone quiet.",
		func(s *Settings, v setting.Value) { s.ProducerExpiry = duration(v) },
	}, {
		"max.incremental.fetch.session.cache.slots", setting.Int(0), "1000",
		"The most fetch sessions that are kept. A consumer without one names all its partitions in every fetch.",
		func(s *Settings, v setting.Value) { s.FetchSessions = int(v.Int) },
	}, {
		"group.initial.rebalance.delay.ms", setting.Int(0), "3000",
		"How long a group without members waits for more, once one has joined.",
		func(s *Settings, v setting.Value) { s.Groups.InitialDelayMs = v.Int },
	}, {
		"group.min.session.timeout.ms", setting.Int(0), "6000",
		"The shortest session that a group's member may ask for.",
		func(s *Settings, v setting.Value) { s.Groups.MinSessionMs = int32(v.Int) },
	}, {
		"group.max.session.timeout.ms", setting.Int(0), "1800000",
		"The longest session that a group's member may ask for.",
		func(s *Settings, v setting.Value) { s.Groups.MaxSessionMs = int32(v.Int) },
	}, {
		"group.max.size", setting.Int(1), "2147483647",
		"The most members of a group. It never has more than 10,000.",
		func(s *Settings, v setting.Value) { s.Groups.MaxSize = int(v.Int) },
	}, {
		"offset.metadata.max.bytes", setting.Int(0), "4096",
		"The longest metadata of a committed offset. It is never more than 32,767 bytes.",
		func(s *Settings, v setting.Value) { s.Groups.MaxMetadataBytes = int(v.Int) },
	}, {
		"offsets.retention.minutes", setting.Int(1), "10080",
		"How long a committed offset is kept once no member reads its topic.",
		func(s *Settings, v setting.Value) { s.Groups.RetentionMs = v.Int * time.Minute.Milliseconds() },
	}, {
		"offsets.retention.check.interval.ms", setting.Long(1), "600000",
		"The least time between two looks for a group's expired offsets.",
		func(s *Settings, v setting.Value) { s.Groups.RetentionCheckMs = v.Int },
	}, {
		"offsets.commit.timeout.ms", setting.Int(1), "5000",
		"How long a group's request waits for its coordinator to load, or for the disk.",
		func(s *Settings, v setting.Value) { s.OffsetsTimeout = duration(v) },
	}, {
		"offsets.topic.num.partitions", setting.IntBetween(1, maxInternalPartitions), "8",
		"The partitions of __consumer_offsets, when it is created.",
		func(s *Settings, v setting.Value) { s.OffsetsPartitions = int32(v.Int) },
	}, {
		"offsets.topic.segment.bytes", setting.Int(1), "104857600",
		"The segment.bytes of __consumer_offsets, when it is created.",
		func(s *Settings, v setting.Value) { s.OffsetsSegmentBytes = v.Int },
	}, {
		"transaction.max.timeout.ms", setting.Int(1), "900000",
		"The longest timeout that a producer may ask for its transactions.",
		func(s *Settings, v setting.Value) { s.Transactions.MaxTimeoutMs = int32(v.Int) },
	}, {
		"transaction.abort.timed.out.transaction.cleanup.interval.ms", setting.Int(1), "10000",
		"How long after a start an overdue transaction is spared, or its own timeout if that is shorter. At other times it is aborted when due.",
		func(s *Settings, v setting.Value) { s.Transactions.GraceMs = v.Int },
	}, {
		"transactional.id.expiration.ms", setting.Int(1), "604800000",
		"How long a transactional id is kept after its last transaction.",
		func(s *Settings, v setting.Value) { s.Transactions.ExpiryMs = v.Int },
	}, {
		"transaction.state.log.num.partitions", setting.IntBetween(1, maxInternalPartitions), "8",
		"The partitions of __transaction_state, when it is created.",
		func(s *Settings, v setting.Value) { s.TransactionPartitions = int32(v.Int) },
	}, {
		"transaction.state.log.segment.bytes", setting.Int(1), "104857600",
		"The segment.bytes of __transaction_state, when it is created.",
		func(s *Settings, v setting.Value) { s.TransactionSegmentBytes = v.Int },
	}, {
		"log.cleaner.threads", setting.IntBetween(0, maxCleanerThreads), "",
		"How many partitions are compacted at once. Unset or 0, Firn chooses.",
		func(s *Settings, v setting.Value) { s.CleanerThreads = int(v.Int) },
	}, {
		"log.cleaner.io.max.bytes.per.second", setting.Double(1, math.MaxFloat64), "",
		"A throttle on what compaction reads and writes. Unset, there is none.",
		func(s *Settings, v setting.Value) {
			if v.Float < math.MaxFloat64 { // Kafka's way to say no limit
				s.CleanerBytesPerSecond = v.Float
			}
		},
	}, {
		"upload.max.lag.ms", setting.Long(1), "900000",
		"The longest that a record waits before its segment is closed and uploaded.",
		func(s *Settings, v setting.Value) { s.UploadMaxLag = duration(v) },
	}, {
		"bucket.late.write.ms", setting.Long(1), "",
		"How long a write to the bucket may still land after a crash or a failure. An erasure waits that out. Unset, it is 5 minutes, or no time for a directory.",
		func(s *Settings, v setting.Value) { s.LateWrite = duration(v) },
	}, {
		"object.bytes", setting.Size(1<<10, 4<<30), "64MiB",
		"The largest segment object, from 1KiB to 4GiB. One larger batch stands alone.",
		func(s *Settings, v setting.Value) { s.ObjectBytes = v.Int },
	}, {
		"local.disk.bytes", setting.Size(4<<10, math.MaxInt64), "",
		"The budget for head and scratch files. Unset, it is half of the space that is free for them at the start.",
		func(s *Settings, v setting.Value) { s.LocalDiskBytes = v.Int },
	}, {
		"cache.bytes", setting.Size(1, math.MaxInt64), "256MiB",
		"Memory for blocks and indexes that were read from the bucket.",
		func(s *Settings, v setting.Value) { s.CacheBytes = v.Int },
	}, {
		"compaction.memory.bytes", setting.Size(1, math.MaxInt64), "128MiB",
		"Memory for all compaction passes together.",
		func(s *Settings, v setting.Value) { s.CompactionMemoryBytes = v.Int },
	},
}

func setDataDir(s *Settings, v setting.Value) {
	if len(v.List) > 0 {
		s.DataDir = v.List[0]
	}
}

// duration stops at a century, which can be added to any time without overflow.
func duration(ms setting.Value) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(max(ms.Int, 0), century.Milliseconds())) * time.Millisecond
}
