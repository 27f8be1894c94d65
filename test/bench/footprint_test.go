package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
	"github.com/firnlog/firn/internal/uid"
	"github.com/firnlog/firn/test/bench/internal/load"
)

const (
	toReady quantity = "ready:s"
	memory  quantity = "MiB"

	footprintSection section = "Footprint"

	// idleTime takes in a look at the broker record, which is all that an idle Firn does.
	idleTime = 2500 * time.Millisecond
)

// restart measures a start, until every partition of the topics is served.
func (c *contender) restart(b *testing.B, stop, start func(), topics ...load.Topic) figures {
	stop()
	settle(b, 0)
	began := time.Now()
	start()
	for _, t := range topics {
		c.ends(b, t)
	}
	f := figures{toReady: time.Since(began).Seconds()}
	time.Sleep(idleTime)
	f[memory] = c.process().residentMiB(b)
	return f
}

// BenchmarkStart restarts brokers that have 20 partitions with a few records each.
func BenchmarkStart(b *testing.B) {
	s := startStore(b, s3proxy.LikeS3)
	ours, theirs := startFirn(b, s.options(b, s.Endpoint)), startKafka(b)
	ourTopic, theirTopic := fill(b, ours.contender, 20, mib), fill(b, theirs.contender, 20, mib)
	turns := []func() figures{func() figures { return theirs.restart(b, theirs.Stop, theirs.Start, theirTopic) }}
	for _, r := range s.routes() {
		turns = append(turns, func() figures {
			ours.Endpoint = r.endpoint
			return ours.restart(b, func() { ours.Stop() }, ours.Start, ourTopic)
		})
	}
	results := takeTurns(b, turns...)
	kafka, minio := peer{"Kafka", results[0]}, results[1]
	ready, idle := versus("Start to ready, on MinIO", toReady, minio, kafka, atMost(0.1)), versus("Idle memory", memory, minio, kafka, atMost(0.1))
	both(&ready, alone("", toReady, minio, atMost(0.5)))
	both(&idle, alone("", memory, minio, atMost(50)))
	footprintSection.add(b, ready, versus("Start to ready, on the S3-like proxy", toReady, results[2], kafka, noTarget), idle)
}

// BenchmarkManyPartitions has 10,000 partitions that all hold records. After
// each restart, eight more take 1 MiB/s, roll every second and are consumed.
func BenchmarkManyPartitions(b *testing.B) {
	const (
		manySection section  = "10,000 partitions, mostly quiet"
		forQuiet    quantity = "requests"
		firstWrite  quantity = "first-write:s"
	)
	s := startStore(b, s3proxy.Speed{})
	// crowd returns a broker that has been stopped, and a turn for it.
	crowd := func(b *testing.B, o firnproc.Options) (ours firn, turn func() figures) {
		ours = startFirn(b, o)
		var quiet []load.Topic
		for range 10 {
			quiet = append(quiet, fill(b, ours.contender, 1000, mib/2))
		}
		filled := ours.process().peakMiB(b)
		ours.Stop()

		return ours, func() figures {
			f := ours.restart(b, func() {}, ours.Start, quiet...)
			defer ours.Stop()
			s.proxy.ResetRequests()
			busy := load.Job{Topic: ours.newTopic(b, 8, "segment.ms=1000"), Records: 5 * mib / kib, RecordBytes: kib}
			defer ours.drop(b, busy.Topic)
			_, err := load.Paced(b.Context(), busy, mib)
			must.Pass(b, err)
			f[peakMemory], f[forQuiet] = max(filled, ours.process().peakMiB(b)), 0
			described, err := ours.admin.ListTopics(b.Context(), busy.Name)
			must.Pass(b, err)
			forBusy := 0
			for _, request := range s.proxy.Requests() {
				if key := request.Key + request.Query.Get("prefix"); strings.HasPrefix(key, catalog.TopicPrefix(uid.ID(described[busy.Name].ID))) {
					forBusy++
				} else if strings.HasPrefix(key, "topics/") {
					f[forQuiet]++
				}
			}
			if ours.Endpoint == s.proxy.Endpoint && forBusy == 0 {
				b.Fatal("the proxy saw no request for the busy topic either")
			}
			took, err := load.Encoded(b.Context(), load.Job{Topic: quiet[0], Records: 1000, RecordBytes: kib})
			must.Pass(b, err)
			f[firstWrite] = took.Seconds()
			return f
		}
	}

	b.Run("directory", func(b *testing.B) {
		_, turn := crowd(b, firnproc.Options{})
		results := takeTurns(b, turn)[0]
		manySection.add(b,
			alone("Start to ready, in a directory", toReady, results, atMost(15)),
			alone("The first write after that, to 1,000 of them at once", firstWrite, results, noTarget),
		)
	})
	// These have one round, since each takes MinIO a minute.
	b.Run("minio", func(b *testing.B) {
		ours, turn := crowd(b, s.options(b, s.Endpoint))
		s.proxy.SetSpeed(s3proxy.LikeS3)
		var last series
		for _, r := range s.routes() {
			ours.Endpoint = r.endpoint
			last = series{turn()}
			manySection.add(b, alone("Start to ready, on "+r.label, toReady, last, atMost(15)))
		}
		manySection.add(b, alone("Memory", peakMemory, last, atMost(600)), alone("Bucket requests for the quiet ones", forQuiet, last, atMost(0)))
	})
}
