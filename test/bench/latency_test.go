package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
	"github.com/firnlog/firn/test/bench/internal/load"
	"github.com/firnlog/firn/test/bench/internal/report"
)

const (
	pace, pacedSeconds = 50 * mib, 3
	// leadIn is the records of half a second, which are not counted. The clients' buffers grow meanwhile.
	leadIn = pace / kib / 2

	produceP50  quantity = "produce-p50:ms"
	produceP99  quantity = "produce-p99:ms"
	endToEndP99 quantity = "end-to-end-p99:ms"

	background quantity = "background:MiB/s"

	latencySection section = "Latency at 50 MiB/s"
)

// paced sends 1 KiB records at a fixed rate to a new topic, which it then deletes.
// The function during, if there is one, runs just before the load, and what it returns just after.
func paced(b *testing.B, c *contender, partitions int, during func() (end func())) figures {
	segments := fmt.Sprint("segment.bytes=", 128*mib/partitions) // so that each partition closes one
	job := load.Job{Topic: c.newTopic(b, partitions, syncEveryAppend, segments), Records: leadIn + pace*pacedSeconds/kib, RecordBytes: kib}
	defer c.drop(b, job.Topic)
	settle(b, gib)
	if during != nil {
		defer during()()
	}
	l, err := load.Paced(b.Context(), job, pace)
	must.Pass(b, err)
	produce, endToEnd := l.Produce[leadIn:], l.EndToEnd[leadIn:]
	return figures{produceP50: percentile(produce, 50), produceP99: percentile(produce, 99), endToEndP99: percentile(endToEnd, 99)}
}

// BenchmarkLatency has both brokers sync every append. Firn also uploads the
// segments that close, to a directory on the same disk.
func BenchmarkLatency(b *testing.B) {
	ours, theirs := startFirn(b, firnproc.Options{}), startKafka(b)
	warmUp(func(i int) { paced(b, theirs.contender, 1+i%2*7, nil) })
	for _, partitions := range []int{1, 8} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			results := takeTurns(b,
				func() figures { return paced(b, ours.contender, partitions, nil) },
				func() figures { return paced(b, theirs.contender, partitions, nil) },
			)
			kafka, of := peer{"Kafka", results[1]}, ", "+plural(partitions, "partition")
			latencySection.add(b,
				versus("p99 of produce"+of, produceP99, results[0], kafka, atMost(0.7)),
				versus("p99 from end to end"+of, endToEndP99, results[0], kafka, atMost(0.7)),
			)
		})
	}
}

// BenchmarkInterference has a producer share the broker with a compaction, and
// with a consumer that replays as fast as it can, both of data that is only in the bucket.
func BenchmarkInterference(b *testing.B) {
	const size = gib
	s := startStore(b, s3proxy.Speed{})
	for _, r := range s.routes() {
		b.Run(r.name, func(b *testing.B) {
			ours := startFirn(b, s.options(b, r.endpoint))
			defer s.empty(b, ours.Bucket)
			defer ours.Stop()
			s.proxy.SetSpeed(s3proxy.Speed{})
			cold, dirty := fill(b, ours.contender, 1, size, bucketOnly), ours.fillDirty(b, 2*size, held, bucketOnly)
			ours.Do("", "compact", cold.Name)
			s.proxy.SetSpeed(s3proxy.LikeS3)

			var reading float64 // from the bucket, in the latest turn
			turn := func(during func() (end func())) func() figures {
				return func() figures {
					ours.restartEmpty(b) // which calls off the last turn's pass
					f := paced(b, ours.contender, 1, during)
					f[background], reading = reading, 0
					return f
				}
			}
			compacting := func() func() {
				ours.alter(b, dirty, released)
				began := time.Now()
				return func() {
					for series, bytes := range ours.Metrics() {
						if strings.HasPrefix(series, "firn_bucket_transferred") && strings.Contains(series, `operation="read"`) {
							reading = bytes / mib / time.Since(began).Seconds()
						}
					}
					if ours.alter(b, dirty, held); reading == 0 || ours.passes() > 0 {
						b.Fatal("the pass did not run for the whole turn")
					}
				}
			}
			results := takeTurns(b, turn(nil), turn(compacting), turn(func() func() {
				endPass, endReplay := compacting(), replayForEver(b, cold, size/kib)
				return func() { endReplay(); endPass() }
			}))
			row := func(during string, s series, t target) report.Row {
				row := versus("p99 of produce during "+during+" on "+r.label, produceP99, s, peer{"quiet", results[0]}, t)
				row.Firn += ", reading " + background.format(s.median(background))
				return row
			}
			latencySection.add(b, row("a compaction", results[1], noTarget), row("a compaction and a replay", results[2], atMost(2)))
		})
	}
}

func replayForEver(b *testing.B, t load.Topic, end int64) (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	early := make(chan error, 1)
	go func() {
		var err error
		var total, records int
		for ; err == nil; total += records {
			records, err = load.ReplayUndecoded(ctx, t, 0, 0, end)
		}
		if ctx.Err() != nil && total > 0 {
			err = nil
		}
		early <- err
	}()
	return func() {
		cancel()
		must.Pass(b, <-early)
	}
}
