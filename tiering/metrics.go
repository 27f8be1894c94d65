package tiering

import (
	"errors"
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"golang.org/x/time/rate"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/telemetry"
)

type metrics struct {
	uploaded, deleted, damaged metric.Int64Counter
	journaled, journalObjects  metric.Int64Counter
	// damageLog keeps a consumer that retries from flooding the log.
	damageLog *rate.Sometimes
}

func newMetrics(m telemetry.Meter, s *Store) metrics {
	gauge := func(name, unit, help string, read func() int64) {
		m.Gauge(name, unit, help, func(observe func(int64, ...attribute.KeyValue)) { observe(read()) })
	}
	gauge("firn.disk.budget", "By", "The limit for head and scratch files.", func() int64 { return s.node.disk.limit })
	gauge("firn.disk.used", "By", "Head files, and the room set aside for scratch files.", s.node.disk.used)
	gauge("firn.partitions", "{partition}", "Partitions that have been opened.", func() int64 { return int64(len(s.Logs())) })
	gauge("firn.tiering.stored", "By", "Batches in the bucket.", func() (n int64) {
		for _, l := range s.Logs() {
			n += l.manifest.Load().Bytes()
		}
		return n
	})
	gauge("firn.tiering.backlog", "By", "Batches that are only on this disk.", func() int64 {
		bytes, _ := s.backlog()
		return bytes
	})
	gauge("firn.tiering.backlog.age", "s", "How long the oldest batch that is only on this disk has waited.", func() int64 {
		_, oldest := s.backlog()
		return max(clock.Now()-oldest, 0) / 1000
	})
	gauge("firn.journal.untrimmed", "By", "Journal objects that a failover would have to read.", func() int64 {
		bytes, _ := s.node.journal.trimmer.size()
		return bytes
	})
	m.Troubled("firn.partition.failing", "1 for each kind of a partition's background work whose last attempt failed, and for a partition that has stopped, waits for its last owner, or has copies on an absent broker.",
		func(report func(partition, work string)) {
			for _, slot := range s.partitions.all() {
				if errors.Is(slot.stopped(), ErrStopped) {
					report(slot.name, "stopped")
				} else if slot.log == nil {
					report(slot.name, "claim")
				}
				if slot.stopped() != nil {
					continue
				}
				if len(slot.log.AbsentHolders()) > 0 {
					report(slot.name, "absent-broker")
				}
				if slot.log.journalErr() != nil {
					report(slot.name, "journal")
				}
				for work, t := range slot.log.chores.all() {
					if t.Err() != nil {
						report(slot.name, work)
					}
				}
			}
		})
	return metrics{
		uploaded:       m.Counter("firn.tiering.uploaded", "By", "Batches moved from heads into the bucket."),
		deleted:        m.Counter("firn.tiering.deleted", "{object}", "Objects deleted from the bucket."),
		damaged:        m.Counter("firn.tiering.damaged", "{read}", "Reads that found an object missing or corrupt."),
		journaled:      m.Counter("firn.journal.written", "By", "Journal objects stored, by size."),
		journalObjects: m.Counter("firn.journal.objects", "{object}", "Journal objects stored."),
		damageLog:      &rate.Sometimes{First: 10, Interval: 10 * time.Second},
	}
}

// backlog returns the size of what is not uploaded, and when the first of it came.
func (s *Store) backlog() (bytes, oldest int64) {
	oldest = clock.Never
	for _, l := range s.Logs() {
		for _, segment := range l.unuploaded(l.manifest.Load(), math.MaxInt64) {
			bytes, oldest = bytes+segment.Bytes, min(oldest, segment.FirstAppend)
		}
	}
	return bytes, oldest
}
