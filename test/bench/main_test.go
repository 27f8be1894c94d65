package bench

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/firnlog/firn/test/bench/internal/report"
)

const pagePath, chartPath = "../../docs/performance.md", "../../docs/performance.svg"

var (
	rounds    = flag.Int("rounds", 5, "how many turns each figure is the median of")
	recording = flag.Bool("record", false, "write the figures to docs/performance.md, and draw its chart")

	measured report.Table
)

func TestMain(m *testing.M) {
	// A benchmark repeats its own work, in rounds.
	err := flag.Set("test.benchtime", "1x")
	flag.Parse()
	flag.Visit(func(f *flag.Flag) {
		if *recording && (f.Name == "rounds" || f.Name == "warm-up") {
			fmt.Fprintf(os.Stderr, "-%s changes the method that the page states, so it does not go with -record\n", f.Name)
			os.Exit(2)
		}
	})
	status := m.Run()
	if len(measured) > 0 {
		fmt.Print("\n", measured)
	}
	if *recording {
		if err = errors.Join(err, record(measured)); status != 0 {
			fmt.Fprintln(os.Stderr, "the rows of the benchmarks that failed are still those of an earlier run")
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func record(rows report.Table) error {
	page, err := os.ReadFile(pagePath)
	if err != nil {
		return err
	}
	before, table, after, err := report.Cut(string(page))
	if err != nil {
		return fmt.Errorf("%s: %w", pagePath, err)
	}
	for _, row := range rows {
		table.Put(row)
	}
	return errors.Join(os.WriteFile(pagePath, []byte(before+table.String()+after), 0o644), os.WriteFile(chartPath, []byte(table.Chart()), 0o644))
}
