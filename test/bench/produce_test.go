package bench

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
	"github.com/firnlog/firn/test/bench/internal/load"
)

// wholeTurn is a segment that a turn does not fill, so Firn uploads nothing
// during it, like the Kafka that it is compared with.
const wholeTurn = "segment.bytes=2147483647"

// A producer is a client, and the process that it runs in.
type producer struct {
	name    string
	process process
	send    func(context.Context, load.Job) (time.Duration, error)
}

func encoded() producer { return producer{"pre-encoded", self(), load.Encoded} }
func franzGo() producer { return producer{"franz-go", self(), load.FranzGo} }

// A shape is a job without its client and its broker.
type shape struct {
	recordBytes, partitions int
	requestBytes            int // of the pre-encoded client, if not its usual
	zstd, leaderAck         bool
	crowd                   bool // eight producers share the job, each with a connection
}

func (s shape) String() string {
	text := map[int]string{100: "100 B", kib: "1 KiB"}[s.recordBytes] + ", " + plural(s.partitions, "partition")
	if s.zstd {
		text += ", zstd"
	}
	if s.crowd {
		text += ", 8 producers"
	}
	return text
}

func (s shape) name() string {
	return fmt.Sprintf("bytes=%d/partitions=%d/zstd=%v/crowd=%v", s.recordBytes, s.partitions, s.zstd, s.crowd)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}

// turn sends to a new topic, and deletes it.
func (p producer) turn(b *testing.B, c *contender, s shape, size int, configs ...string) figures {
	if !s.leaderAck {
		configs = append(configs, syncEveryAppend)
	}
	topic := c.newTopic(b, s.partitions, configs...)
	defer c.drop(b, topic)
	job := load.Job{Topic: topic, Records: size / s.recordBytes, RecordBytes: s.recordBytes, Zstd: s.zstd, LeaderAck: s.leaderAck, RequestBytes: s.requestBytes}
	times := make([]time.Duration, 1)
	if s.crowd {
		times = make([]time.Duration, 8)
	}
	job.Records /= len(times)
	settle(b, size)
	f := meter(b, c.process(), p.process, job.Bytes()*len(times), func() (time.Duration, error) {
		senders, ctx := errgroup.WithContext(b.Context())
		for i := range times {
			senders.Go(func() (err error) {
				times[i], err = p.send(ctx, job)
				return err
			})
		}
		err := senders.Wait()
		return slices.Max(times), err
	})
	c.expect(b, topic, job.Records*len(times))
	return f
}

// volume returns how much both brokers are sent in a round, which is what takes
// them two seconds together. Finding that out warms them up for the shape.
func (p producer) volume(b *testing.B, s shape, brokers ...*contender) int {
	const roundSeconds, most = 2, 3 * gib / 2 // which fits one segment
	for size := 8 * mib; ; size *= 4 {
		var seconds float64
		for _, c := range brokers {
			seconds += float64(size) / mib / p.turn(b, c, s, size, wholeTurn)[rate]
		}
		if seconds > roundSeconds/5.0 || size > most/4 {
			return min(int(float64(size)*roundSeconds/seconds), most)
		}
	}
}

// BenchmarkProduce has each client send each shape of load to both brokers.
func BenchmarkProduce(b *testing.B) {
	ours, theirs, java := startFirn(b, firnproc.Options{}), startKafka(b), startProducerPerformance(b)
	producers := []producer{encoded(), franzGo(), {"ProducerPerformance", java.process, java.send}}
	var shapes []shape
	for _, zstd := range []bool{false, true} {
		for _, recordBytes := range []int{100, kib} {
			for _, partitions := range []int{1, 8, 64} {
				shapes = append(shapes, shape{recordBytes: recordBytes, partitions: partitions, zstd: zstd})
			}
		}
	}
	warmUp(func(i int) {
		producers[i%len(producers)].turn(b, theirs.contender, shapes[i/len(producers)*5%len(shapes)], 32*mib, wholeTurn)
	})

	turns := func(b *testing.B, p producer, s shape) []series {
		size := p.volume(b, s, ours.contender, theirs.contender)
		return takeTurns(b,
			func() figures { return p.turn(b, ours.contender, s, size, wholeTurn) },
			func() figures { return p.turn(b, theirs.contender, s, size, wholeTurn) },
		)
	}
	for _, p := range producers {
		own := shapes
		if p.process == self() { // Kafka takes one request of a connection at a time, so more of them suit it
			own = append(slices.Clip(own), shape{recordBytes: kib, partitions: 8, crowd: true})
		}
		for _, s := range own {
			b.Run("acks=all/"+p.name+"/"+s.name(), func(b *testing.B) {
				results := turns(b, p, s)
				firn, kafka := results[0], peer{"Kafka", results[1]}
				section("Durable produce, "+p.name).add(b, versus(s.String(), rate, firn, kafka, atLeast(1.5)))
				if s == (shape{recordBytes: kib, partitions: 8}) {
					cpuSection.add(b, versus("Produced, "+p.name, brokerCPU, firn, kafka, atMost(0.5)))
				}
			})
		}
	}
	b.Run("disk", func(b *testing.B) {
		p, s := encoded(), shape{recordBytes: kib, partitions: 1}
		results := takeTurns(b, func() figures { return p.turn(b, ours.contender, s, gib, wholeTurn) }, func() figures { return bareDisk(b, gib) })
		section("Durable produce, "+p.name).add(b, versus(s.String()+", beside the bare disk", rate, results[0], peer{"disk", results[1]}, noTarget))
	})
	for _, p := range producers {
		for _, recordBytes := range []int{100, kib} {
			s := shape{recordBytes: recordBytes, partitions: 8, leaderAck: true}
			b.Run("acks=1/"+p.name+"/"+s.name(), func(b *testing.B) {
				results := turns(b, p, s)
				section("Produce with `acks=1`").add(b, versus(s.String()+", "+p.name, rate, results[0], peer{"Kafka", results[1]}, atLeast(1)))
			})
		}
	}
}

// cpuSection is of 1 KiB records, which are produced durably to eight partitions.
const cpuSection section = "Broker CPU, with no upload"

// upload has a new broker at its defaults take so many bytes, and put all of them in the bucket.
func upload(b *testing.B, o firnproc.Options, size int) figures {
	ours := startFirn(b, o)
	defer func() { must.Pass(b, os.RemoveAll(ours.DataDir)) }()
	defer ours.Stop()
	job := load.Job{Topic: ours.newTopic(b, 1), Records: size / kib, RecordBytes: kib}
	settle(b, 2*size)
	return meter(b, ours.process(), 0, size, timed(func() error {
		_, err := load.Encoded(b.Context(), job)
		ours.Do("", "compact", job.Name) // which on this topic only uploads the rest
		return err
	}))
}

// BenchmarkUpload has the disk take each byte twice, and the bucket share the cores.
func BenchmarkUpload(b *testing.B) {
	s := startStore(b, s3proxy.LikeS3)
	turns := []func() figures{func() figures { return bareDisk(b, gib) }, func() figures { return upload(b, firnproc.Options{}, gib) }}
	labels := []string{"a directory"}
	for _, r := range s.routes() {
		labels = append(labels, r.label)
		turns = append(turns, func() figures {
			o := s.options(b, r.endpoint)
			defer s.empty(b, o.Bucket)
			return upload(b, o, gib)
		})
	}
	results := takeTurns(b, turns...)
	for i, label := range labels {
		section("Durable produce of 1 GiB, until all is in the bucket").add(b, versus("To "+label, rate, results[i+1], peer{"disk", results[0]}, noTarget))
	}
}
