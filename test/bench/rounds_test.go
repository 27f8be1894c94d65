package bench

import (
	"maps"
	"slices"
	"testing"
)

const (
	rounds = 5
	mib    = 1 << 20
	gib    = 1 << 30
)

// figures are one round's results, by unit.
type figures map[string]float64

// reportMedians runs rounds, reports the median of each figure, and logs them all.
func reportMedians(b *testing.B, round func() figures) {
	samples := map[string][]float64{}
	for b.Loop() {
		for range rounds {
			for unit, value := range round() {
				samples[unit] = append(samples[unit], value)
			}
		}
	}
	for _, unit := range slices.Sorted(maps.Keys(samples)) {
		values := samples[unit]
		b.Logf("%-14s %.4g", unit, values)
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
	b.ReportMetric(0, "ns/op") // which would time the setting up too
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
