package bench

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/test/bench/internal/load"
)

const (
	replayBytes = 3 * gib / 2 // which fits a wholeTurn

	// bucketOnly is the topic config that evicts each segment once it is uploaded.
	bucketOnly = "local.retention.bytes=0"
)

// fill returns a new topic with so many bytes of 1 KiB records.
func fill(b *testing.B, c *contender, partitions, size int, configs ...string) load.Topic {
	job := load.Job{Topic: c.newTopic(b, partitions, configs...), Records: size / kib, RecordBytes: kib}
	_, err := load.Encoded(b.Context(), job)
	must.Pass(b, err)
	c.expect(b, job.Topic, job.Records)
	return job.Topic
}

// replay has a consumer for each partition read all of it.
func replay(b *testing.B, c *contender, t load.Topic, read load.Replay) figures {
	ends, size := c.ends(b, t), 0
	for _, end := range ends {
		size += int(end) * kib
	}
	settle(b, 0)
	return meter(b, c.process(), self(), size, timed(func() error {
		consumers, ctx := errgroup.WithContext(b.Context())
		for partition, end := range ends {
			consumers.Go(func() error {
				records, err := read(ctx, t, int32(partition), 0, end)
				if err == nil && int64(records) != end {
					err = fmt.Errorf("%d offsets gave %d records", end, records)
				}
				return err
			})
		}
		return consumers.Wait()
	}))
}

// hotReplay reads the topic once beforehand, in case it has left the page cache.
func hotReplay(b *testing.B, c *contender, t load.Topic, read load.Replay) figures {
	replay(b, c, t, load.ReplayUndecoded)
	return replay(b, c, t, read)
}

// BenchmarkHotReplay takes turns with Kafka.
func BenchmarkHotReplay(b *testing.B) {
	ours, theirs := startFirn(b, firnproc.Options{}), startKafka(b)
	readers := []struct {
		name string
		read load.Replay
	}{{"undecoded", load.ReplayUndecoded}, {"franz-go", load.ReplayFranzGo}}
	for _, consumers := range []int{1, 8} {
		ourTopic, theirTopic := fill(b, ours.contender, consumers, replayBytes, wholeTurn), fill(b, theirs.contender, consumers, replayBytes, wholeTurn)
		if consumers == 1 {
			warmUp(func(i int) { replay(b, theirs.contender, theirTopic, readers[i%2].read) })
		}
		for _, r := range readers {
			b.Run(fmt.Sprintf("consumers=%d/%s", consumers, r.name), func(b *testing.B) {
				results := takeTurns(b,
					func() figures { return hotReplay(b, ours.contender, ourTopic, r.read) },
					func() figures { return hotReplay(b, theirs.contender, theirTopic, r.read) },
				)
				kafka := peer{"Kafka", results[1]}
				section("Hot replay").add(b, versus(plural(consumers, "consumer")+", "+r.name, rate, results[0], kafka, atLeast(1)))
				if consumers == 8 {
					cpuSection.add(b, versus("Fetched, "+r.name, brokerCPU, results[0], kafka, atMost(0.5)))
				}
			})
		}
		ours.drop(b, ourTopic)
		theirs.drop(b, theirTopic)
	}
}
