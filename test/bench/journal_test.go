package bench

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
	"github.com/firnlog/firn/test/bench/internal/load"
	"github.com/firnlog/firn/test/bench/internal/report"
)

const (
	journaled = "default.replication.factor=2"

	// These are the broker's: its journal.interval.ms, the size of a full journal
	// object, and the number of them at which it uploads every partition's head.
	journalInterval                    = 50 * time.Millisecond
	journalObjectBytes, objectsToForce = 4 * mib, 7500

	journalSection section = "Replication factor 2, on one broker"
)

// BenchmarkJournalProduce has a new broker take 512 MiB in each turn.
func BenchmarkJournalProduce(b *testing.B) {
	const size = gib / 2
	s := startStore(b, s3proxy.Speed{})
	turn := func(producers int, uploading bool) func() figures {
		return func() figures {
			ours := startFirn(b, s.options(b, s.Endpoint, journaled))
			defer s.empty(b, ours.Bucket)
			defer func() { ours.Kill(); must.Pass(b, os.RemoveAll(ours.DataDir)) }()
			job := load.Job{Topic: ours.newTopic(b, 1), Records: size / kib / producers, RecordBytes: kib}
			if !uploading {
				ours.alter(b, job.Topic, wholeTurn)
			}
			settle(b, 3*size)
			return meter(b, ours.process(), self(), size, timed(func() error {
				var senders errgroup.Group
				for range producers {
					senders.Go(func() error { _, err := load.Encoded(b.Context(), job); return err })
				}
				err := senders.Wait()
				if uploading {
					ours.Do("", "compact", job.Name) // which on this topic only uploads the rest
				}
				return err
			}))
		}
	}
	results := takeTurns(b, func() figures { return s.barePuts(b, size) }, turn(8, false), turn(1, false), turn(8, true))
	bare := peer{"bare PUTs", results[0]}
	journalSection.add(b,
		versus("Produce to MinIO, 8 producers, no segment closes", rate, results[1], bare, atLeast(0.7)),
		versus("Produce to MinIO, 1 producer, no segment closes", rate, results[2], bare, noTarget),
		versus("Produce to MinIO, 8 producers, until all is in segments too", rate, results[3], bare, atLeast(0.7)),
	)
}

// barePuts writes objects of the journal's size to a new bucket, from memory and unsigned.
func (s store) barePuts(b *testing.B, size int) figures {
	const atOnce = 8
	url := s.NewBucket(b)
	s.open(b, url)
	defer s.empty(b, url)
	transport := &http.Transport{MaxIdleConnsPerHost: atOnce}
	defer transport.CloseIdleConnections()
	puts, ctx := errgroup.WithContext(b.Context())
	puts.SetLimit(atOnce)
	settle(b, size)
	began := time.Now()
	for i := range size / journalObjectBytes {
		puts.Go(func() error {
			return put(ctx, transport, fmt.Sprint(s.Endpoint, "/", *bucketName(url), "/", i), load.Value(i, journalObjectBytes))
		})
	}
	must.Pass(b, puts.Wait())
	return figures{rate: float64(size) / mib / time.Since(began).Seconds()}
}

// onePut times PUTs through the proxy, one after another, and adds the journal's interval.
func (s store) onePut(b *testing.B, objectBytes int) figures {
	url := s.NewBucket(b)
	s.open(b, url)
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	times := make([]time.Duration, 9)
	for i := range times {
		began := time.Now()
		must.Pass(b, put(b.Context(), transport, fmt.Sprint(s.proxy.Endpoint, "/", *bucketName(url), "/", i), load.Value(i, objectBytes)))
		times[i] = time.Since(began) + journalInterval
	}
	return figures{produceP50: percentile(times, 50)}
}

// BenchmarkJournalLatency has two rates. At the lower, the client never has as many as five
// requests in flight, and so holds no record back.
func BenchmarkJournalLatency(b *testing.B) {
	const seconds = 4
	s := startStore(b, s3proxy.LikeS3)
	ours := startFirn(b, s.options(b, s.proxy.Endpoint, journaled))
	for _, at := range []struct {
		label string
		rate  int
	}{{"23 records a second", 23 * kib}, {"10 MiB/s", 10 * mib}} {
		results := takeTurns(b, func() figures {
			job := load.Job{Topic: ours.newTopic(b, 1), Records: at.rate * seconds / kib, RecordBytes: kib}
			defer ours.drop(b, job.Topic)
			l, err := load.Paced(b.Context(), job, at.rate)
			must.Pass(b, err)
			return figures{produceP50: percentile(l.Produce, 50)}
		}, func() figures { return s.onePut(b, int(float64(at.rate)*journalInterval.Seconds())) })
		work := "Median acknowledgement through the S3-like proxy, at " + at.label
		journalSection.add(b, versus(work, produceP50, results[0], peer{"a PUT and the interval", results[1]}, atMost(1)))
	}
}

// BenchmarkJournalCost counts once. The uploads that the journal forces come minutes
// apart, so it asks for one round of them, and spreads that over such a time.
func BenchmarkJournalCost(b *testing.B) {
	const window, month = 20 * time.Second, 30 * 24 * time.Hour
	s := startStore(b, s3proxy.LikeS3)
	for _, at := range []struct {
		label      string
		partitions int
	}{{"10", 10}, {"1,000", 1000}} {
		ours := startFirn(b, s.options(b, s.proxy.Endpoint, journaled))
		topic := ours.newTopic(b, at.partitions)
		producer := startSteady(b, topic, kgo.SeedBrokers(topic.Addr))
		var objects float64
		steadily := counting(s.proxy, gib, func() figures { time.Sleep(window); return figures{} })
		for _, r := range s.proxy.Requests() {
			if r.Method == http.MethodPut && strings.HasPrefix(r.Key, "journal/") {
				objects++
			}
		}
		producer.stop()
		uploads := counting(s.proxy, gib, func() figures { ours.Do("", "compact", topic.Name); return figures{} })
		ours.Kill()

		perSecond := func(q quantity) float64 { return (steadily[q] + uploads[q]*objects/objectsToForce) / window.Seconds() }
		journalSection.add(b, report.Row{
			Work: "Requests for " + at.label + " busy partitions",
			Firn: fmt.Sprintf("%.1f PUTs a second, %.1f of them the journal's: $%.0f a month", perSecond(puts), objects/window.Seconds(),
				month.Seconds()*(perSecond(puts)*putDollars+perSecond(gets)*getDollars)),
		})
	}
}
