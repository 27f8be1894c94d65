package report

import (
	"encoding/xml"
	"os"
	"slices"
	"strings"
	"testing"
)

func sample() Table {
	return Table{
		{"Produce", "plain", "900 MiB/s", "Kafka 450", "2.00", "≥ 1.5", "yes", ""},
		{"Produce", "`a<b`", "500 MiB/s", "Kafka 500", "1.00", "≥ 1.5", "no", "1 / 2"},
		{"Latency", "p99", "1 ms", "Kafka 4", "0.25", "≤ 0.7", "yes", ""},
		{"Latency", "busy", "3 ms", "quiet 2", "1.50", "≤ 2", "yes", ""},
	}
}

func TestARunReplacesItsRowsAndLeavesTheRest(t *testing.T) {
	page := strings.ReplaceAll("intro\n\n"+sample().String()+"\n| another | table |\n", "\n", "\r\n")
	before, got, after, err := Cut(page)
	if err != nil || before != "intro\n\n" || after != "\n| another | table |\n" {
		t.Fatalf("around the table are %q and %q, with error %v", before, after, err)
	}
	again, added := Row{Section: "Produce", Work: "plain", Firn: "1 MiB/s"}, Row{Section: "Produce", Work: "zstd"}
	got.Put(again)
	got.Put(added)
	if want := append(Table{again, sample()[1], added}, sample()[2:]...); !slices.Equal(got, want) {
		t.Errorf("the table is\n%vand not\n%v", got, want)
	}
}

func TestAPageWithoutAWholeTableIsRefused(t *testing.T) {
	for _, page := range []string{"no table\n", header + "| too | short |\n"} {
		if _, _, _, err := Cut(page); err == nil {
			t.Errorf("%q was read", page)
		}
	}
}

func TestTheChartHasABarForEachRatioToKafka(t *testing.T) {
	type bar struct {
		Class string `xml:"class,attr"`
		Width string `xml:"width,attr"`
	}
	var svg struct {
		Bars []bar `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(sample().Chart()), &svg); err != nil {
		t.Fatal(err)
	}
	// A quarter of Kafka's latency is two doublings better.
	if got, want := svg.Bars[1:], []bar{{"met", "80"}, {"missed", "0"}, {"met", "160"}}; !slices.Equal(got, want) {
		t.Errorf("the bars are %v, not %v", got, want)
	}
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 2: "2", 0.0123: "0.012", 1.234: "1.23", 45.67: "45.7", 99.99: "100", 1234567.8: "1,234,568"} {
		if got := Number(v); got != want {
			t.Errorf("%v is written %q, not %q", v, got, want)
		}
	}
}

func TestThePublishedChartShowsThePublishedTable(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile("../../../../docs/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	_, table, _, err := Cut(read("performance.md"))
	if err != nil {
		t.Fatal(err)
	}
	if read("performance.svg") != table.Chart() {
		t.Error("docs/performance.svg is out of date; redraw it with: make figures BENCH=none")
	}
}
