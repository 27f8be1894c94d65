package bench

import (
	"maps"
	"slices"
	"testing"
	"time"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

// A quantity is something that a turn measures. Its unit is what follows the colon, if it has one.
type quantity string

const (
	rate       quantity = "MiB/s"
	brokerCPU  quantity = "broker:s/GiB"
	clientCPU  quantity = "client:s/GiB"
	peakMemory quantity = "peak:MiB"
)

// figures are the results of one turn.
type figures map[quantity]float64

// A series is one contender's turns, in the order of the rounds.
type series []figures

// takeTurns runs each turn once in every round, and returns a series for each.
// The rounds start with a different one, so that none always follows another.
func takeTurns(b *testing.B, turns ...func() figures) []series {
	return takeRounds(b, *rounds, turns...)
}

func takeRounds(b *testing.B, rounds int, turns ...func() figures) []series {
	all := make([]series, len(turns))
	for round := range rounds {
		for i := range turns {
			i = (i + round) % len(turns)
			all[i] = append(all[i], turns[i]())
		}
	}
	for i, s := range all {
		for _, q := range slices.Sorted(maps.Keys(s[0])) {
			if testing.Verbose() {
				b.Logf("turn %d %-16s %.4g", i+1, q, s.values(q))
			}
		}
	}
	return all
}

func (s series) values(q quantity) []float64 {
	values := make([]float64, len(s))
	for i, f := range s {
		values[i] = f[q]
	}
	return values
}

func (s series) median(q quantity) float64 { return median(s.values(q)) }

// over returns the median of the ratios within each round. A single turn is
// compared with the other's median.
func (s series) over(other series, q quantity) float64 {
	if len(s) != len(other) {
		return s.median(q) / other.median(q)
	}
	ratios := s.values(q)
	for i := range ratios {
		ratios[i] /= other[i][q]
	}
	return median(ratios)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// percentile sorts the latencies, and returns one in milliseconds.
func percentile(latencies []time.Duration, p int) float64 {
	slices.Sort(latencies)
	return latencies[len(latencies)*p/100].Seconds() * 1000
}
