package bench

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
	"github.com/firnlog/firn/test/bench/internal/load"
)

const (
	coldSection section = "Cold replay of one partition, franz-go"

	// chunkLife is how long Kafka's plug-in keeps a chunk, so that a turn finds none.
	chunkLife = 2 * time.Second
)

// startTieredKafka gives Kafka's plug-in as much cache as Firn has, and lets it
// prefetch half of that, which is further than Firn reads ahead.
func startTieredKafka(b *testing.B, s store, endpoint, bucket string) kafka {
	s.open(b, bucket)
	const plugIn = "io.aiven.kafka.tieredstorage."
	return startKafkaFrom(b, compile(b, "HttpStorage", peers.Jars(b, "tiered")),
		"remote.log.storage.system.enable=true", "remote.log.manager.task.interval.ms=500", "log.retention.check.interval.ms=500",
		"remote.log.metadata.manager.listener.name=PLAINTEXT", "rlmm.config.remote.log.metadata.topic.num.partitions=1",
		"rlmm.config.remote.log.metadata.topic.replication.factor=1", "rlmm.config.remote.log.metadata.topic.min.isr=1",
		"remote.log.storage.manager.class.name="+plugIn+"RemoteStorageManager",
		"rsm.config.storage.backend.class=HttpStorage", "rsm.config.storage.url="+endpoint+"/"+*bucketName(bucket),
		"rsm.config.chunk.size=4194304", "rsm.config.fetch.chunk.cache.class="+plugIn+"fetch.cache.MemoryChunkCache",
		"rsm.config.fetch.chunk.cache.size=268435456", "rsm.config.fetch.chunk.cache.prefetch.max.size=134217728",
		"rsm.config.fetch.chunk.cache.thread.pool.size=32", fmt.Sprint("rsm.config.fetch.chunk.cache.retention.ms=", chunkLife.Milliseconds()),
	)
}

// fillCold returns a topic that is only in the bucket.
func (k kafka) fillCold(b *testing.B, size int) load.Topic {
	t := fill(b, k.contender, 1, size, "remote.storage.enable=true", "segment.bytes=134217728")
	k.alter(b, t, "local.retention.ms=1")
	end := k.ends(b, t)[0]
	firnproc.Eventually(b, func() error {
		local, err := k.admin.ListLocalLogStartOffsets(b.Context(), t.Name)
		if err = errors.Join(err, local.Error()); err == nil && local[t.Name][0].Offset < end {
			err = fmt.Errorf("Kafka still has offset %d on its disk", local[t.Name][0].Offset)
		}
		return err
	})
	return t
}

// coldReplay meets a broker with an empty disk and empty caches.
func (f firn) coldReplay(b *testing.B, s store, t load.Topic, size int) figures {
	f.restartEmpty(b)
	return counting(s.proxy, size, func() figures { return replay(b, f.contender, t, load.ReplayFranzGo) })
}

// BenchmarkColdReplay compares with Kafka's tiered storage, with Firn's own hot
// replay, and with what the bucket can deliver at all.
func BenchmarkColdReplay(b *testing.B) {
	s := startStore(b, s3proxy.Speed{})
	warm := startFirn(b, firnproc.Options{})
	hot := fill(b, warm.contender, 1, replayBytes, wholeTurn)
	ours := startFirn(b, s.options(b, s.Endpoint))
	s.open(b, ours.Bucket)
	ourTopic := fill(b, ours.contender, 1, replayBytes)

	for _, r := range s.routes() {
		b.Run(r.name, func(b *testing.B) {
			s.proxy.SetSpeed(s3proxy.Speed{})
			bucket := s.NewBucket(b)
			defer s.empty(b, bucket)
			theirs := startTieredKafka(b, s, r.endpoint, bucket)
			theirTopic := theirs.fillCold(b, replayBytes)
			warmUp(func(int) { replay(b, theirs.contender, theirTopic, load.ReplayUndecoded) })
			s.proxy.SetSpeed(s3proxy.LikeS3)
			ours.Endpoint = r.endpoint

			results := takeTurns(b,
				func() figures { return ours.coldReplay(b, s, ourTopic, replayBytes) },
				func() figures {
					time.Sleep(chunkLife)
					return replay(b, theirs.contender, theirTopic, load.ReplayFranzGo)
				},
				func() figures { return hotReplay(b, warm.contender, hot, load.ReplayFranzGo) },
				func() figures { return s.download(b, r.endpoint, ours.Bucket) },
			)
			from, ofHot := "From "+r.label, noTarget
			if r.endpoint == s.proxy.Endpoint {
				ofHot = atLeast(0.6)
				addCost(b, "Read", results[0])
			}
			coldSection.add(b,
				versus(from, rate, results[0], peer{"Kafka", results[1]}, atLeast(1)),
				versus(from+", beside a hot replay", rate, results[0], peer{"hot", results[2]}, ofHot),
				versus(from+", beside a bare download", rate, results[0], peer{"download", results[3]}, noTarget),
			)
		})
	}
}

// BenchmarkFirstColdRecord fetches at a random offset from a broker that has
// just started with an empty disk.
func BenchmarkFirstColdRecord(b *testing.B) {
	const (
		inARow  quantity = "GETs in a row"
		latency quantity = "ms"
		// With GETs this slow, the time of a fetch tells how many followed one another.
		slowGet = 500 * time.Millisecond
	)
	s := startStore(b, s3proxy.Speed{})
	ours := startFirn(b, s.options(b, s.proxy.Endpoint))
	t := fill(b, ours.contender, 1, gib)
	random := rand.New(rand.NewPCG(1, 1))
	first := func(speed s3proxy.Speed) time.Duration {
		s.proxy.SetSpeed(s3proxy.Speed{})
		ours.restartEmpty(b)
		s.proxy.SetSpeed(speed)
		offset, began := random.Int64N(gib/kib), time.Now()
		_, err := load.ReplayUndecoded(b.Context(), t, 0, offset, offset+1)
		must.Pass(b, err)
		return time.Since(began)
	}
	results := takeTurns(b, func() figures {
		return figures{
			inARow:  math.Floor(first(s3proxy.Speed{FirstByte: slowGet}).Seconds() / slowGet.Seconds()),
			latency: first(s3proxy.LikeS3).Seconds() * 1000,
		}
	})
	section("First cold record, at a random offset").add(b,
		alone("Requests, at worst", inARow, series{{inARow: slices.Max(results[0].values(inARow))}}, atMost(2)),
		alone("Time through the S3-like proxy", latency, results[0], noTarget))
}
