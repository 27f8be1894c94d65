// Package broker is a running Firn: it serves the Kafka protocol and the admin
// API over a tiered store and its compactor.
//
// It promises that
//   - an answer to acks=all follows the fsync of its records, and a fetch
//     returns durable records only;
//   - what a group is told of its offsets is durable;
//   - a transaction's records and offsets all take effect, or none does;
//   - the requests of a connection take effect, and are answered, in order;
//   - every version that is advertised is served;
//   - no input from a client harms what is stored, or any connection but its own.
package broker

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/firnlog/firn/broker/internal/admin"
	"github.com/firnlog/firn/broker/internal/config"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/compaction"
	"github.com/firnlog/firn/internal/telemetry"
	"github.com/firnlog/firn/tiering"
)

// drainTime is how long clients are given to take their last answers, so that
// one that has stopped reading cannot use up the time for the last uploads.
const drainTime = 5 * time.Second

// A Broker serves from Start until Close.
type Broker struct {
	settings     *config.Settings // with the addresses as they were bound
	admin        *admin.Server
	compactor    *compaction.Compactor
	store        *tiering.Store
	eraser       *compaction.Eraser
	groups       *coordinator
	transactions *transactor
	kafka        *wire.Server

	closing  sync.Once
	closeErr error
}

// Start returns a broker that is serving Kafka requests. It binds both ports
// before it touches the disk or the bucket. ctx bounds this call alone.
func Start(ctx context.Context, c Config) (*Broker, error) {
	c.Logger = telemetry.Logger(c.Logger)
	settings, err := c.resolve()
	if err != nil {
		return nil, err
	}
	ports, err := bind(ctx, settings)
	if err != nil {
		return nil, err
	}
	b := &Broker{settings: settings}
	if b.admin, err = admin.Serve(ports.admin, c.Version, c.Logger); err != nil {
		ports.close()
		return nil, err
	}
	if err := b.openStore(ctx, c); err != nil {
		b.admin.Close()
		ports.close()
		return nil, err
	}
	b.coordinate(ctx, c.TakeOver, c.Logger)
	b.serve(ports.kafka, ports.advertised, c.Logger)
	return b, nil
}

func (b *Broker) openStore(ctx context.Context, c Config) (err error) {
	s, meter, bucket := b.settings, b.admin.Meter(), c.bucket
	if bucket == nil {
		if bucket, err = openBucket(ctx, s, c.Logger, meter); err != nil {
			return err
		}
	}
	b.compactor = compaction.New(compaction.Config{
		MemoryBytes: s.CompactionMemoryBytes, BytesPerSecond: s.CleanerBytesPerSecond, Workers: s.CleanerThreads,
		Logger: c.Logger, Meter: meter,
	})
	b.store, err = tiering.Open(ctx, tiering.Config{
		DataDir: s.DataDir, FS: c.fs, Bucket: bucket, NodeID: s.NodeID, TakeOver: c.TakeOver,
		UploadMaxLag: s.UploadMaxLag, ProducerExpiry: s.ProducerExpiry, LateWrite: lateWrite(s),
		ObjectBytes: s.ObjectBytes, DiskBytes: s.LocalDiskBytes, CacheBytes: s.CacheBytes,
		EvictUploaded: s.Bucket == innerBucketURL(s.DataDir),
		TopicDefaults: s.TopicDefaults, Indexer: b.compactor.Index, OnChange: b.compactor.Wake,
		Logger: c.Logger, Meter: meter,
	})
	if err != nil {
		b.compactor.Close()
		return err
	}
	// An erasure that lacks a cut-off must get it before anything is appended.
	if b.eraser, err = compaction.OpenEraser(ctx, b.compactor, b.store, bucket); err != nil {
		b.compactor.Close()
		closing, cancel := context.WithTimeout(ctx, drainTime)
		defer cancel()
		_ = b.store.Close(closing) // the next start finishes what this leaves
	}
	return err
}

func (b *Broker) coordinate(ctx context.Context, takeOver bool, logger *slog.Logger) {
	s := b.settings
	b.groups = openCoordinator(b.store, s, logger, b.admin.Meter())
	b.transactions = openTransactor(b.store, markerWriter{b.store, b.groups}.send, s, logger, b.admin.Meter())
	if takeOver {
		if err := b.transactions.afterTakeOver(ctx); err != nil {
			logger.Warn("some transactions from before the take-over are still open, and may be committed in part", "error", err)
		}
		if n, err := b.groups.afterTakeOver(ctx); err != nil {
			logger.Warn("some groups' offsets may lie past their partitions' ends; reset them before producers resume", "error", err)
		} else if n > 0 {
			logger.Warn("groups had consumed records that the take-over has lost; their offsets are now at their partitions' ends", "offsets", n)
		}
	}
	b.transactions.orphans.Wake()
}

func (b *Broker) serve(listener net.Listener, advertised address, logger *slog.Logger) {
	s := b.settings
	b.kafka = wire.Serve(listener, newHandlers(b.store, b.groups, b.transactions, s, advertised, logger).apis(), wire.Options{
		MaxRequestBytes: s.SocketRequestMaxBytes, MaxConnections: min(s.MaxConnections, affordableConnections()), MaxIdle: s.ConnectionsMaxIdle,
		Logger: logger, Meter: b.admin.Meter(),
	})
	b.admin.Ready(&admin.Backend{Store: b.store, Compactor: b.compactor, Eraser: b.eraser, Internal: reserved})
}

// Addr returns the HOST:PORT on which Kafka requests are served.
func (b *Broker) Addr() string { return b.settings.Listen }

// AdvertisedAddr returns the HOST:PORT that clients are told to use.
func (b *Broker) AdvertisedAddr() string { return b.settings.Advertise }

// AdminAddr returns the HOST:PORT of the admin HTTP API.
func (b *Broker) AdminAddr() string { return b.settings.Admin }

// DataDir returns the absolute path of the data directory.
func (b *Broker) DataDir() string { return b.settings.DataDir }

// BucketURL returns the bucket's URL.
func (b *Broker) BucketURL() string { return b.settings.Bucket }

// BucketIsLocal reports whether the bucket is a directory, and so no safer
// than this machine.
func (b *Broker) BucketIsLocal() bool { return isDirectory(b.settings.Bucket) }

// Done is closed when the broker cannot go on, because another has taken its
// bucket. It must still be closed.
func (b *Broker) Done() <-chan struct{} { return b.store.Replaced() }

// Err says why Done is closed, and is nil until it is.
func (b *Broker) Err() error {
	select {
	case <-b.Done():
		return tiering.ErrReplaced
	default:
		return nil
	}
}

// Close answers the requests that it has begun, uploads everything and releases
// the bucket. If ctx ends first it stops at once with an error, and the next
// start on this data directory finishes the upload. Later calls return the
// first one's result.
func (b *Broker) Close(ctx context.Context) error {
	b.closing.Do(func() {
		b.admin.Stopping()
		draining, cancel := context.WithTimeout(ctx, drainTime)
		defer cancel()
		b.kafka.Close(draining)
		b.transactions.close(draining)
		b.groups.Close()
		b.eraser.Close()
		b.compactor.Close()
		b.closeErr = b.store.Close(ctx)
		b.admin.Close()
	})
	return b.closeErr
}
