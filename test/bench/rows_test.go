package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/firnlog/firn/test/bench/internal/report"
)

// A target bounds a figure or a ratio. The zero target is for one that is only reported.
type target struct {
	bound string
	value float64
}

var noTarget target

func atLeast(v float64) target { return target{"≥", v} }
func atMost(v float64) target  { return target{"≤", v} }

func (t target) judge(r *report.Row, v float64, unit string) {
	if t == noTarget {
		return
	}
	r.Target, r.Met = strings.TrimSpace(fmt.Sprintf("%s %g %s", t.bound, t.value, unit)), "no"
	if v == t.value || v > t.value == (t.bound == "≥") {
		r.Met = "yes"
	}
}

func (q quantity) unit() string { return string(q[strings.IndexByte(string(q), ':')+1:]) }

func (q quantity) format(v float64) string { return report.Number(v) + " " + q.unit() }

// A peer is what Firn is compared with.
type peer struct {
	name string
	series
}

// alone returns the row of a figure whose target is absolute.
func alone(work string, q quantity, firn series, t target) report.Row {
	r := report.Row{Work: work, Firn: q.format(firn.median(q))}
	t.judge(&r, firn.median(q), q.unit())
	return r
}

// versus returns the row of a figure whose target is a ratio. One of a rate has
// the CPU times of Firn, of Kafka if it ran, and of the client that drove Firn.
func versus(work string, q quantity, firn series, p peer, t target) report.Row {
	r, ratio := alone(work, q, firn, noTarget), firn.over(p.series, q)
	r.Against, r.Ratio = p.name+" "+report.Number(p.median(q)), fmt.Sprintf("%.2f", ratio)
	if ratio < 0.1 {
		r.Ratio = fmt.Sprintf("%.3f", ratio)
	}
	t.judge(&r, ratio, "")
	if q == rate && firn.median(brokerCPU) > 0 {
		cpu := func(s series, q quantity) string { return fmt.Sprintf("%.2f", s.median(q)) }
		kafka, client := "–", "–"
		if strings.HasPrefix(p.name, "Kafka") {
			kafka = cpu(p.series, brokerCPU)
		}
		if firn.median(clientCPU) > 0 {
			client = cpu(firn, clientCPU)
		}
		r.CPU = cpu(firn, brokerCPU) + " / " + kafka + " / " + client
	}
	return r
}

// A section of the table takes the rows of one benchmark.
type section string

func (s section) add(b *testing.B, rows ...report.Row) {
	for _, r := range rows {
		r.Section = string(s)
		measured.Put(r)
		b.Logf("%s: %s | %s | %s | %s | %s", r.Work, r.Firn, r.Against, r.Ratio, r.Met, r.CPU)
	}
	b.ReportMetric(0, "ns/op") // which would time the setting up too
}

// both adds another row's target to r's.
func both(r *report.Row, other report.Row) {
	if r.Target += " and " + other.Target; other.Met != "yes" {
		r.Met = other.Met
	}
}
