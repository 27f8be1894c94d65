package tiering

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/telemetry"
	"github.com/firnlog/firn/internal/topicconfig"
	"github.com/firnlog/firn/internal/vfs"
)

const (
	// width is how many partitions are opened or released at once. If a claim's
	// GET and PUT take 130 ms, that allows a thousand a second.
	width = 128
	// maxUploads is how many objects are on their way from all heads together.
	maxUploads = 64

	minObjectBytes = 1 << 10
	// maxObjectBytes stays under the 5 GiB that S3 takes in one PUT.
	maxObjectBytes = 4 << 30
	minDiskBytes   = 4 * minObjectBytes
)

// Config describes a Store. A zero limit stands for its default.
type Config struct {
	DataDir string
	FS      vfs.FS // nil: the real disk
	Bucket  objectstore.Bucket
	NodeID  int32
	// TakeOver gives up whatever the bucket's last broker had not uploaded.
	TakeOver bool
	// Cluster, if set, makes this one broker of several. Its peers reach it at Address.
	Cluster Cluster
	Address string

	// UploadMaxLag is the longest that a segment stays open: 15 minutes.
	UploadMaxLag time.Duration
	// ProducerExpiry is how long a quiet producer is remembered: a day.
	ProducerExpiry time.Duration
	// LateWrite is how long a PUT may still land after its writer has given up or
	// died: 5 minutes.
	LateWrite time.Duration
	// ObjectBytes bounds a segment object, unless it is one batch: 64 MiB.
	ObjectBytes int64
	// DiskBytes bounds head and scratch files: half of the space that is free
	// for them at the start.
	DiskBytes int64
	// CacheBytes bounds cold blocks and indexes in memory: 256 MiB.
	CacheBytes int64
	// JournalInterval is the least time between journal objects that are not full.
	// It has no default.
	JournalInterval time.Duration
	// JournalBytes bounds the journal's objects that are not trimmed: 4 GiB.
	JournalBytes int64
	// EvictUploaded keeps no segment locally once it is in the bucket.
	EvictUploaded bool

	TopicDefaults topicconfig.Defaults
	// Indexer makes key indexes. Without one, segments get none.
	Indexer Indexer
	// OnChange is told when a log opens or ends, and when its manifest or config
	// changes. It must not block.
	OnChange func(*Log)
	// OnFollow is told when the catalog changes, when a log is put in service or
	// taken out, and when Followed rises. It must not block.
	OnFollow func()

	Logger *slog.Logger
	Meter  metric.Meter
	Tracer trace.Tracer
}

// An Indexer makes the key index of a segment from its batches, and hands it to
// put, which fills in the name and size. data is the Indexer's again when put
// returns.
type Indexer func(ctx context.Context, topic *catalog.Topic, s Segment, batches iter.Seq2[record.Batch, error],
	put func(data []byte, summary KeyIndex) error) error

func (c Config) withDefaults() (Config, error) {
	c.FS = cmp.Or(c.FS, vfs.OS)
	c.UploadMaxLag = cmp.Or(c.UploadMaxLag, 15*time.Minute)
	c.ProducerExpiry = cmp.Or(c.ProducerExpiry, 24*time.Hour)
	c.LateWrite = cmp.Or(c.LateWrite, 5*time.Minute)
	c.ObjectBytes = cmp.Or(c.ObjectBytes, 64<<20)
	c.CacheBytes = cmp.Or(c.CacheBytes, 256<<20)
	c.JournalBytes = cmp.Or(c.JournalBytes, 4<<30)
	if c.OnFollow == nil {
		c.OnFollow = func() {}
	}
	c.Logger = telemetry.Logger(c.Logger)
	if c.OnChange == nil {
		c.OnChange = func(*Log) {}
	}
	switch {
	case c.ObjectBytes < minObjectBytes || c.ObjectBytes > maxObjectBytes:
		return c, fmt.Errorf("object.bytes is %d; give it %d to %d", c.ObjectBytes, minObjectBytes, int64(maxObjectBytes))
	case c.DiskBytes != 0 && c.DiskBytes < minDiskBytes:
		return c, fmt.Errorf("local.disk.bytes is %d; give it at least %d", c.DiskBytes, minDiskBytes)
	}
	return c, nil
}
