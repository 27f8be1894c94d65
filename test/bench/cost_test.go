package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
	"github.com/firnlog/firn/test/bench/internal/load"
	"github.com/firnlog/firn/test/bench/internal/report"
)

// S3's list prices. A listing costs as much as a PUT, and a delete is free.
const putDollars, getDollars = 0.005 / 1000, 0.0004 / 1000

// monthGiB is 10 MiB/s for 30 days.
const monthGiB = 10.0 * mib * 30 * 24 * 3600 / gib

const (
	puts  quantity = "PUTs"
	gets  quantity = "GETs"
	moved quantity = "moved:%"
)

// counting adds what a turn asks of the bucket to its figures: the requests for
// each GiB of size, and the bytes moved either way as a share of it.
func counting(proxy *s3proxy.Proxy, size int, turn func() figures) figures {
	proxy.ResetRequests()
	f := turn()
	for _, r := range proxy.Requests() {
		f[moved] += 100 * float64(r.Uploaded+r.Returned) / float64(size)
		switch {
		case r.IsDelete():
		case r.Method == http.MethodPut || r.IsList():
			f[puts] += gib / float64(size)
		default:
			f[gets] += gib / float64(size)
		}
	}
	return f
}

const costSection section = "Requests for each GiB, and their cost for a month at 10 MiB/s"

func addCost(b *testing.B, work string, s series) {
	p, g := s.median(puts), s.median(gets)
	costSection.add(b, report.Row{Work: work, Firn: fmt.Sprintf("%.0f PUTs, %.0f GETs: $%.2f", p, g, monthGiB*(p*putDollars+g*getDollars))})
}

// BenchmarkCost counts once. Its producer is slow enough for each segment to be
// uploaded before the next closes, since faster ones share their commits.
func BenchmarkCost(b *testing.B) {
	const size, idleFor, month = gib / 2, 20 * time.Second, 30 * 24 * time.Hour
	s := startStore(b, s3proxy.LikeS3)
	ours := startFirn(b, s.options(b, s.proxy.Endpoint))
	job := load.Job{Topic: ours.newTopic(b, 1), Records: size / kib, RecordBytes: kib}
	addCost(b, "Written", series{counting(s.proxy, size, func() figures {
		_, err := load.Paced(b.Context(), job, 32*mib)
		must.Pass(b, err)
		ours.Do("", "compact", job.Name)
		return figures{}
	})})

	idle := counting(s.proxy, gib, func() figures { time.Sleep(idleFor); return figures{} })
	times := float64(month / idleFor)
	costSection.add(b, report.Row{Work: "An idle broker, for the whole month", Firn: fmt.Sprintf("%s PUTs, %s GETs: $%.2f",
		report.Number(times*idle[puts]), report.Number(times*idle[gets]), times*(idle[puts]*putDollars+idle[gets]*getDollars))})
}
