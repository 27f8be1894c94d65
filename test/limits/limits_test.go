package limits

import (
	"fmt"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/test/internal/siege"
)

func TestAGoodClientWorksThroughASiege(t *testing.T) {
	b := firnproc.Start(t, firnproc.Options{Settings: []string{"queued.max.request.bytes=16777216", "cache.bytes=8MiB", "group.initial.rebalance.delay.ms=0"}})
	s := siege.Prepare(t, b, siege.Size{Idle: 300, Each: 4, ColdRecords: 20, Partitions: 200, BombBytes: 20 << 20})
	s.Run(func() {
		worker := s.NewWorker()
		defer worker.Close()
		// It goes on until each defence has had to act.
		missing := func() string {
			metrics := b.Metrics()
			for _, series := range []string{
				`firn_kafka_connections_dropped_total{reason="slow"}`,
				`firn_kafka_connections_dropped_total{reason="bad_request"}`,
				`firn_cache_misses_total`,
			} {
				if metrics[series] == 0 {
					return series
				}
			}
			return ""
		}
		for round, deadline := 0, time.Now().Add(firnproc.Patience); round < 5 || missing() != ""; round++ {
			if worker.Round(); time.Now().After(deadline) {
				t.Fatalf("after %d rounds, %s has not risen", round, missing())
			}
		}
	})
	firnproc.Eventually(t, func() error {
		m := b.Metrics()
		if used, ok := m["firn_kafka_memory_used_bytes"]; !ok || used > 0 {
			return fmt.Errorf("with every client gone, %.0f bytes are still counted", used)
		}
		return nil
	})
	b.Stop()
}
