package bench

import (
	"os"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
	"github.com/firnlog/firn/test/bench/internal/load"
)

// BenchmarkTenfold runs the main rows once at ten times their size, and compares
// with the median at their own. Every turn has a new broker. It needs 45 GiB of disk.
func BenchmarkTenfold(b *testing.B) {
	s := startStore(b, s3proxy.LikeS3)
	fresh := func(b *testing.B, o firnproc.Options, turn func(firn) figures) figures {
		ours := startFirn(b, o)
		defer func() { must.Pass(b, os.RemoveAll(ours.DataDir)) }()
		defer ours.Kill()
		return turn(ours)
	}
	const tenfold section = "Ten times the size"
	b.Run("disk", func(b *testing.B) {
		tenth := peer{"a tenth", takeTurns(b, func() figures { return bareDisk(b, 2*gib) })[0]}
		tenfold.add(b, versus("The bare disk, writing 20 GiB", rate, series{bareDisk(b, 20*gib)}, tenth, noTarget))
	})
	for _, row := range []struct {
		name, work string
		size       int
		turn       func(b *testing.B, size int) figures
	}{
		{"produce", "Durable produce of 10 GiB, until all is in a directory", gib, func(b *testing.B, size int) figures {
			return upload(b, firnproc.Options{}, size)
		}},
		{"hot", "Hot replay of 10 GiB", gib, func(b *testing.B, size int) figures {
			return fresh(b, firnproc.Options{}, func(ours firn) figures {
				t := fill(b, ours.contender, 8, size, wholeTurn)
				return hotReplay(b, ours.contender, t, load.ReplayFranzGo)
			})
		}},
		{"cold", "Cold replay of 10 GiB from the S3-like proxy", gib, func(b *testing.B, size int) figures {
			o := s.options(b, s.Endpoint)
			defer s.empty(b, o.Bucket)
			return fresh(b, o, func(ours firn) figures {
				t := fill(b, ours.contender, 1, size, bucketOnly)
				ours.Do("", "compact", t.Name)
				ours.Endpoint = s.proxy.Endpoint
				s.proxy.SetSpeed(s3proxy.LikeS3)
				return ours.coldReplay(b, s, t, size)
			})
		}},
		{"compaction", "Compaction of 20 GiB in a directory", compactionBytes, func(b *testing.B, size int) figures {
			return compactHalf(b, s, firnproc.Options{}, size, held, released)
		}},
	} {
		b.Run(row.name, func(b *testing.B) {
			tenth := peer{"a tenth", takeTurns(b, func() figures { return row.turn(b, row.size) })[0]}
			whole := series{row.turn(b, 10*row.size)}
			// The targets are for no growth, with a tenth of room for the noise of one turn.
			tenfold.add(b,
				versus(row.work, rate, whole, tenth, atLeast(0.9)), versus(row.work+", memory", peakMemory, whole, tenth, atMost(1.1)))
		})
	}
}
