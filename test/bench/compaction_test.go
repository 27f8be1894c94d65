package bench

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
	"github.com/firnlog/firn/test/bench/internal/load"
)

const (
	compactionBytes = 2 * gib

	compactionSection section = "Compaction"

	// Topic configs. While a compacted topic is held, no pass starts.
	compacted, notCompacted = "cleanup.policy=compact", "cleanup.policy=delete"
	held, released          = "min.compaction.lag.ms=86400000", "min.compaction.lag.ms=0"

	// longestPass ends the wait for one that has hung.
	longestPass = 20 * time.Minute
)

func appendCustomer(key []byte, number int) []byte {
	return strconv.AppendInt(append(key, "customer-"...), int64(number), 10)
}

// fillDirty returns a compacted topic of 1 KiB records in which each key stands
// twice, at random places. So nearly every batch has to be written again.
func (c *contender) fillDirty(b *testing.B, size int, configs ...string) load.Topic {
	t := c.newTopic(b, 1, append([]string{compacted, "segment.bytes=134217728"}, configs...)...)
	order := rand.New(rand.NewPCG(1, 1)).Perm(size / kib)
	must.Pass(b, load.Fill(b.Context(), t, len(order), kib, func(key []byte, i int) []byte { return appendCustomer(key, order[i]/2) }))
	return t
}

// fillDirty also uploads all of it.
func (f firn) fillDirty(b *testing.B, size int, configs ...string) load.Topic {
	t := f.contender.fillDirty(b, size, configs...)
	f.Do("", "compact", t.Name)
	return t
}

func (f firn) passes() float64 { return f.Metrics().Sum("firn_compaction_pass_duration_seconds_count") }

// pass measures from the change of config that lets a pass start, until done.
func (c *contender) pass(b *testing.B, t load.Topic, size int, start string, done func() bool) figures {
	settle(b, size)
	return meter(b, c.process(), 0, size, timed(func() error {
		began := time.Now()
		for c.alter(b, t, start); !done(); time.Sleep(10*time.Millisecond + time.Since(began)/200) {
			if time.Since(began) > longestPass {
				return errors.New("the pass does not end")
			}
		}
		return nil
	}))
}

func (f firn) pass(b *testing.B, t load.Topic, size int, start string) figures {
	before := f.passes()
	return f.contender.pass(b, t, size, start, func() bool { return f.passes() > before })
}

// survivors requires a partition to have so many records below an offset.
func survivors(b *testing.B, t load.Topic, end, want int) {
	got, err := load.ReplayUndecoded(b.Context(), t, 0, 0, int64(end))
	if must.Pass(b, err); got != want {
		b.Fatalf("compaction left %d records, not %d", got, want)
	}
}

// compactHalf runs a turn on a new broker. Its topic has the config until start replaces it.
func compactHalf(b *testing.B, s store, o firnproc.Options, size int, config, start string) figures {
	s.proxy.SetSpeed(s3proxy.Speed{})
	ours := startFirn(b, o)
	defer func() { must.Pass(b, os.RemoveAll(ours.DataDir)) }()
	defer ours.Stop()
	t := ours.fillDirty(b, size, config, bucketOnly)
	s.proxy.SetSpeed(s3proxy.LikeS3)
	f := counting(s.proxy, size, func() figures { return ours.pass(b, t, size, start) })
	s.proxy.SetSpeed(s3proxy.Speed{})
	survivors(b, t, size/kib, size/kib/2)
	return f
}

func (k kafka) compactHalf(b *testing.B, size int) figures {
	t := k.fillDirty(b, size, held)
	defer k.drop(b, t)
	// The cleaner leaves the active segment alone, so one more record starts another.
	k.alter(b, t, "segment.ms=1")
	end := size / kib
	for rolled := false; !rolled; end++ {
		must.Pass(b, load.Fill(b.Context(), t, 1, kib, func(key []byte, _ int) []byte { return appendCustomer(key, -end) }))
		_, err := os.Stat(filepath.Join(k.DataDir, t.Name+"-0", fmt.Sprintf("%020d.log", end)))
		rolled = err == nil
	}
	f := k.pass(b, t, size, released, func() bool {
		checkpoint, _ := os.ReadFile(filepath.Join(k.DataDir, "cleaner-offset-checkpoint"))
		return strings.Contains(string(checkpoint), fmt.Sprintf("%s 0 %d\n", t.Name, end-1))
	})
	survivors(b, t, end, end-size/kib/2)
	return f
}

// BenchmarkCompaction takes turns with Kafka's cleaner. Firn reads from the
// bucket and writes to it. It has made its key indexes as it uploaded, except in
// the row where the topic has only just become compacted.
func BenchmarkCompaction(b *testing.B) {
	s, theirs := startStore(b, s3proxy.Speed{}), startKafka(b, "log.cleaner.backoff.ms=20")
	warmUp(func(int) { theirs.compactHalf(b, compactionBytes/4) })
	turns := []func() figures{
		func() figures { return theirs.compactHalf(b, compactionBytes) },
		func() figures { return compactHalf(b, s, firnproc.Options{}, compactionBytes, held, released) },
		func() figures { return compactHalf(b, s, firnproc.Options{}, compactionBytes, notCompacted, compacted) },
	}
	for _, r := range s.routes() {
		turns = append(turns, func() figures {
			o := s.options(b, r.endpoint)
			defer s.empty(b, o.Bucket)
			return compactHalf(b, s, o, compactionBytes, held, released)
		})
	}
	results := takeTurns(b, turns...)
	const work = "2 GiB, half superseded, "
	kafka := peer{"Kafka", results[0]}
	compactionSection.add(b,
		versus(work+"in a directory", rate, results[1], kafka, atLeast(1.5)),
		versus(work+"in a directory, with no key indexes yet", rate, results[2], kafka, atLeast(1.5)),
	)
	for i, r := range s.routes() {
		compactionSection.add(b, versus(work+"on "+r.label, rate, results[3+i], kafka, noTarget))
	}
	addCost(b, "Compacted", results[len(results)-1])
}

// BenchmarkManyKeys has one round. A hundredth of its keys are written again.
func BenchmarkManyKeys(b *testing.B) {
	const keys, again, recordBytes = 50_000_000, 100, 24
	ours := startFirn(b, firnproc.Options{})
	t := ours.newTopic(b, 1, compacted, held, bucketOnly)
	must.Pass(b, load.Fill(b.Context(), t, keys, recordBytes, appendCustomer))
	must.Pass(b, load.Fill(b.Context(), t, keys/again, recordBytes, func(key []byte, i int) []byte { return appendCustomer(key, i*again) }))
	ours.Do("", "compact", t.Name)
	loading, before := ours.process().peakMiB(b), ours.passes()

	f := ours.pass(b, t, keys*recordBytes, released)
	const passes, seconds quantity = "pass", "s"
	f[peakMemory], f[seconds] = max(f[peakMemory], loading), keys*recordBytes/float64(mib)/f[rate]
	survivors(b, t, keys+keys/again, keys)
	f[passes] = ours.passes() - before
	compactionSection.add(b,
		alone("50 million distinct keys", passes, series{f}, atMost(1)),
		alone("50 million distinct keys, memory", peakMemory, series{f}, atMost(512)),
		alone("50 million distinct keys, time", seconds, series{f}, noTarget),
	)
}
