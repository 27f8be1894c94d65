package topicconfig

import (
	"math"
	"slices"

	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/setting"
)

const (
	minuteMs = 60_000
	hourMs   = 60 * minuteMs

	week    = "604800000"
	maxLong = "9223372036854775807"
)

// Reasons that several configs share for having no effect.
const (
	fixedLevel    = "Each codec runs at its default level."
	alwaysSynced  = "Records are synced before they are served or acknowledged to acks=all."
	noReplicas    = "No data is copied between brokers."
	alwaysUploads = "Every segment is uploaded as soon as it closes."
)

func from(name string) []synonym { return []synonym{{name: name}} }

// table has every topic config of Kafka 4.0 to 4.4. Rows are applied in order.
var table = []*config{
	{
		name: "cleanup.policy", kind: cleanupPolicy, fallback: "delete", broker: from("log.cleanup.policy"),
		doc: "With delete, records expire by retention. With compact, each key keeps its latest value. Give both, or an empty list to keep everything.",
		set: func(c *Config, v setting.Value) {
			c.Compact, c.Delete = slices.Contains(v.List, "compact"), slices.Contains(v.List, "delete")
		},
	}, {
		name: "retention.ms", kind: setting.Long(-1), fallback: week,
		broker: []synonym{{"log.retention.ms", 0, true}, {"log.retention.minutes", minuteMs, true}, {"log.retention.hours", hourMs, true}},
		doc:    "How long records are kept, on disk and in the bucket. -1 is for ever.",
		set:    func(c *Config, v setting.Value) { c.RetentionMs = v.Int },
	}, {
		name: "retention.bytes", kind: setting.Long(math.MinInt64), fallback: "-1", broker: from("log.retention.bytes"),
		doc: "How much of each partition is kept, across disk and bucket. -1 is all of it.",
		set: func(c *Config, v setting.Value) { c.RetentionBytes = max(v.Int, -1) },
	}, {
		name: "local.retention.ms", kind: setting.Long(-2), fallback: "-2", broker: from("log.local.retention.ms"),
		doc: "How long uploaded segments also stay on disk. -2 and -1 keep them while the disk budget allows.",
		set: func(c *Config, v setting.Value) { c.LocalRetentionMs = v.Int },
	}, {
		name: "local.retention.bytes", kind: setting.Long(-2), fallback: "-2", broker: from("log.local.retention.bytes"),
		doc: "How much of each partition stays on disk once uploaded. -2 and -1 keep it while the disk budget allows.",
		set: func(c *Config, v setting.Value) { c.LocalRetentionBytes = v.Int },
	}, {
		name: "remote.storage.enable", kind: alwaysTiered, fallback: "true",
		doc: "Always true, on compacted topics too. False is refused.",
		set: func(*Config, setting.Value) {},
	}, {
		name: "segment.bytes", kind: setting.Int(1), fallback: "134217728", broker: from("log.segment.bytes"),
		doc: "The size at which a segment closes and is uploaded. Values under 1 MiB are accepted.",
		set: func(c *Config, v setting.Value) { c.SegmentBytes = v.Int },
	}, {
		name: "internal.segment.bytes", kind: setting.Int(1),
		doc: "Overrides segment.bytes, for Kafka's own tools, which refuse to set that under 1 MiB.",
		set: func(c *Config, v setting.Value) { c.SegmentBytes = v.Int },
	}, {
		name: "segment.ms", kind: setting.Long(1), fallback: week,
		broker: []synonym{{name: "log.roll.ms"}, {name: "log.roll.hours", unitMs: hourMs}},
		doc:    "The age at which a segment closes, with or without new writes. The broker's upload.max.lag.ms caps it.",
		set:    func(c *Config, v setting.Value) { c.SegmentMs = v.Int },
	}, {
		name: "index.interval.bytes", kind: setting.Int(0), fallback: "4096", broker: from("log.index.interval.bytes"),
		doc: "The bytes of log between two entries of a local offset index.",
		set: func(c *Config, v setting.Value) { c.IndexIntervalBytes = int(v.Int) },
	}, {
		name: "delete.retention.ms", kind: setting.Long(0), fallback: "86400000", broker: from("log.cleaner.delete.retention.ms"),
		doc: "How long a tombstone stays after compaction has removed the older records of its key.",
		set: func(c *Config, v setting.Value) { c.DeleteRetentionMs = v.Int },
	}, {
		name: "min.compaction.lag.ms", kind: setting.Long(0), fallback: "0", broker: from("log.cleaner.min.compaction.lag.ms"),
		doc: "How long a record is safe from compaction, by the broker's clock.",
		set: func(c *Config, v setting.Value) { c.MinCompactionLagMs = v.Int },
	}, {
		name: "max.compaction.lag.ms", kind: setting.Long(1), fallback: week, broker: from("log.cleaner.max.compaction.lag.ms"),
		doc: "The longest that a record waits for compaction, whatever the dirty ratio. Never less than min.compaction.lag.ms.",
		set: func(c *Config, v setting.Value) { c.MaxCompactionLagMs = v.Int },
	}, {
		name: "min.cleanable.dirty.ratio", kind: setting.Double(0, 1), fallback: "0.5", broker: from("log.cleaner.min.cleanable.ratio"),
		doc: "The share of a partition that must be uncompacted for a pass to start.",
		set: func(c *Config, v setting.Value) { c.MinCleanableDirtyRatio = v.Float },
	}, {
		name: "max.message.bytes", kind: setting.Int(0), fallback: "1048588", broker: from("message.max.bytes"),
		doc: "The largest batch that a producer may send, after compression.",
		set: func(c *Config, v setting.Value) { c.MaxMessageBytes = int(v.Int) },
	}, {
		name: "max.decompressed.message.bytes", kind: setting.IntBetween(1, 2147483639), fallback: "2147483639", broker: from("max.decompressed.message.bytes"),
		doc: "The largest record that a producer may send in a compressed batch, before compression. All of a batch's records may take 128 MiB.",
		set: func(c *Config, v setting.Value) { c.MaxRecordBytes = int(v.Int) },
	}, {
		name: "compression.type", kind: setting.OneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"), fallback: "producer", broker: from("compression.type"),
		doc: "The codec of stored batches: uncompressed, gzip, snappy, lz4 or zstd. With producer, they stay as sent.",
		set: func(c *Config, v setting.Value) {
			codec, err := record.ParseCodec(v.Text)
			c.Codec, c.Recode = codec, err == nil
		},
	}, {
		name: "message.timestamp.type", kind: setting.OneOf("CreateTime", "LogAppendTime"), fallback: "CreateTime", broker: from("log.message.timestamp.type"),
		doc: "CreateTime keeps the producer's timestamps. LogAppendTime uses the broker's clock.",
		set: func(c *Config, v setting.Value) { c.LogAppendTime = v.Text == "LogAppendTime" },
	}, {
		name: "message.timestamp.before.max.ms", kind: setting.Long(0), fallback: maxLong, broker: from("log.message.timestamp.before.max.ms"),
		doc: "How far a producer's timestamp may be behind the broker's clock.",
		set: func(c *Config, v setting.Value) { c.TimestampBeforeMaxMs = v.Int },
	}, {
		name: "message.timestamp.after.max.ms", kind: setting.Long(0), fallback: "3600000", broker: from("log.message.timestamp.after.max.ms"),
		doc: "How far a producer's timestamp may be ahead of the broker's clock.",
		set: func(c *Config, v setting.Value) { c.TimestampAfterMaxMs = v.Int },
	}, {
		name: "unclean.leader.election.enable", kind: setting.Bool, fallback: "false", broker: from("unclean.leader.election.enable"),
		doc: "In a cluster, whether a partition of replication factor 1 gives up its dead broker's disk, and moves.",
		set: func(c *Config, v setting.Value) { c.UncleanLeaderElection = v.Bool },
	},

	{name: "compression.gzip.level", kind: gzipLevel, fallback: "-1", broker: from("compression.gzip.level"), doc: fixedLevel},
	{name: "compression.lz4.level", kind: setting.IntBetween(1, 17), fallback: "9", broker: from("compression.lz4.level"), doc: fixedLevel},
	{name: "compression.zstd.level", kind: setting.IntBetween(-131072, 22), fallback: "3", broker: from("compression.zstd.level"), doc: fixedLevel},
	{name: "flush.messages", kind: setting.Long(1), fallback: maxLong, broker: from("log.flush.interval.messages"), doc: alwaysSynced},
	{
		name: "flush.ms", kind: setting.Long(0), fallback: maxLong, doc: alwaysSynced,
		broker: []synonym{{name: "log.flush.interval.ms"}, {name: "log.flush.scheduler.interval.ms"}},
	},
	{name: "min.insync.replicas", kind: setting.Int(1), fallback: "1", broker: from("min.insync.replicas"), doc: noReplicas},
	{name: "leader.replication.throttled.replicas", kind: throttledReplicas, doc: noReplicas},
	{name: "follower.replication.throttled.replicas", kind: throttledReplicas, doc: noReplicas},
	{name: "remote.copy.lag.bytes", kind: setting.Long(-1), fallback: "-1", broker: from("log.remote.copy.lag.bytes"), doc: alwaysUploads},
	{name: "remote.copy.lag.ms", kind: setting.Long(-1), fallback: "0", broker: from("log.remote.copy.lag.ms"), doc: alwaysUploads},
	{name: "remote.log.copy.disable", kind: setting.Bool, fallback: "false", doc: alwaysUploads},
	{name: "remote.log.delete.on.disable", kind: setting.Bool, fallback: "false", doc: alwaysUploads},
	{
		name: "file.delete.delay.ms", kind: setting.Long(0), fallback: "60000", broker: from("log.segment.delete.delay.ms"),
		doc: "Files are deleted at once, and reads that have begun finish.",
	}, {
		name: "preallocate", kind: setting.Bool, fallback: "false", broker: from("log.preallocate"),
		doc: "Segments grow as they are written.",
	}, {
		name: "segment.index.bytes", kind: setting.Int(4), fallback: "10485760", broker: from("log.index.size.max.bytes"),
		doc: "Indexes grow with their segment.",
	}, {
		name: "segment.jitter.ms", kind: setting.Long(0), fallback: "0",
		broker: []synonym{{name: "log.roll.jitter.ms"}, {name: "log.roll.jitter.hours", unitMs: hourMs}},
		doc:    "Segments close on time.",
	}, {
		name: "errors.deadletterqueue.group.enable", kind: setting.Bool, fallback: "false",
		doc: "There are no share groups.",
	},
}
