package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/test/internal/siege"
)

// BenchmarkSiege has one round, and gives its peak. The broker has the soft limit
// that it would give itself in a container of 1 GiB, and otherwise its defaults.
func BenchmarkSiege(b *testing.B) {
	const (
		siegeSection section = "Beside 10,000 idle connections and 1,400 that misbehave"
		length               = 40 * time.Second
	)
	ours := startFirn(b, firnproc.Options{Env: []string{"GOMEMLIMIT=819MiB"}})
	s := siege.Prepare(b, ours.Broker, siege.Size{Idle: 10_000, Each: 100, ColdRecords: 600, Partitions: 2000, BombBytes: 120 << 20})
	var took []time.Duration
	s.Run(func() {
		worker := s.NewWorker()
		defer worker.Close()
		b.Logf("the first round, which joins the group, took %v", worker.Round())
		for end := time.Now().Add(length); time.Now().Before(end); {
			took = append(took, worker.Round())
		}
	})
	metrics := ours.Metrics()
	b.Logf("%d rounds, of %.0f ms at the median and %v at most; %.0f connections were closed as slow, and %.0f waits hurried", len(took), percentile(took, 50), slices.Max(took),
		metrics[`firn_kafka_connections_dropped_total{reason="slow"}`], metrics.Sum("firn_kafka_memory_hurried_total"))
	siegeSection.add(b, alone("Peak memory, while a good client works", peakMemory, series{{peakMemory: ours.process().peakMiB(b)}}, atMost(1024)))
}
