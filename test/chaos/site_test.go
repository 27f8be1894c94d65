package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firncluster"
	"github.com/firnlog/firn/internal/testkit/firnproc"
)

// lateWrite is longer than any fault holds a request to the bucket.
const lateWrite = longestFault + 2*time.Second

// A site is a round's servers.
type site struct {
	*firncluster.Cluster
	// doors stand between each broker and all who talk Kafka to it.
	doors    []*firncluster.Link
	binary   string
	settings []string
	// losesDisks says that the round may lose one, and lostADisk that it has.
	losesDisks, lostADisk bool
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

// pause reports whether ctx has lasted.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// rest is a client's pause between requests.
func rest(ctx context.Context, random *rand.Rand, most time.Duration) bool {
	return pause(ctx, between(random, 0, most*firnproc.Slowdown))
}

func (r *round) newSite() *site {
	t, seed, random := r.t, r.seed, r.random()
	s := &site{binary: firnproc.Binary(t), losesDisks: (seed%4 >= 2 || *onlyFaults != "") && slices.ContainsFunc(r.deck, func(f fault) bool { return f.name == lostDisk }), settings: []string{
		"auto.create.topics.enable=false", "broker.session.timeout.ms=2000", fmt.Sprint("bucket.late.write.ms=", lateWrite.Milliseconds()),
		"group.initial.rebalance.delay.ms=0", "group.min.session.timeout.ms=1000",
		"offsets.topic.num.partitions=2", "transaction.state.log.num.partitions=2",
		"offsets.topic.segment.bytes=16384", "transaction.state.log.segment.bytes=16384",
		fmt.Sprint("upload.max.lag.ms=", pick(random, 1000, 5000)*firnproc.Slowdown),
		"object.bytes=" + pick(random, "8192", "1048576"),
		fmt.Sprint("journal.interval.ms=", pick(random, 10*firnproc.Slowdown, 50)),
		"journal.max.bytes=" + pick(random, "1048576", "4294967296"),
		"local.disk.bytes=" + pick(random, "524288", "1073741824"),
		"cache.bytes=" + pick(random, "1048576", "268435456"),
	}}
	if r.forgetAfter > 0 {
		// The offsets topic keeps markers for a day, so by its dirty ratio alone it would be compacted ever more rarely.
		for _, name := range []string{"producer.id.expiration.ms", "log.cleaner.max.compaction.lag.ms"} {
			s.settings = append(s.settings, fmt.Sprint(name, "=", r.forgetAfter.Milliseconds()))
		}
	}
	s.Cluster = firncluster.New(t, s.settings...)
	if random.IntN(3) == 0 {
		s.Bucket = s.S3.NewVersionedBucket(t)
	}
	for range 3 - 2*(seed%2) {
		b := s.Add()
		if seed%2 == 1 {
			b.Flags = nil // which name etcd
		}
		door := firncluster.NewLink(t, b.Addr)
		s.doors, b.Flags = append(s.doors, door), append(b.Flags, "--advertise", door.Addr())
		b.Launch()
	}
	for _, b := range s.Brokers {
		b.AwaitReady()
	}
	return s
}

func (s *site) String() string {
	return fmt.Sprintf("%d brokers with %v; disks are lost: %v", len(s.Brokers), s.settings, s.losesDisks)
}

func (s *site) clustered() bool { return len(s.Brokers) > 1 }

// A temper is how long a client waits for an answer. A hasty one gives up in the middle
// of a fault, and sends again. A patient one stays with a broker that has been replaced,
// and believes what that says when it wakes; it also gets on when the machine is starved.
type temper = time.Duration

const (
	hasty   temper = time.Second
	patient temper = 15 * time.Second
)

// client returns one that its caller closes.
func (s *site) client(wait temper, options ...kgo.Opt) *kgo.Client {
	var seeds []string
	for _, door := range s.doors {
		seeds = append(seeds, door.Addr())
	}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(100 * time.Millisecond), kgo.MetadataMaxAge(wait),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.RequestTimeoutOverhead(wait), kgo.ProduceRequestTimeout(wait), kgo.FetchMaxWait(250 * time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableClientMetrics(),
	}, options...)...)
	if err != nil {
		panic(err) // only wrong options do that
	}
	return client
}
