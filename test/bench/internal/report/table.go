// Package report keeps the table of figures in docs/performance.md, and draws
// its chart. The table is the only store of the figures, so a run of some
// benchmarks replaces their rows and leaves the others.
package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const header = "| Work | Firn | Compared with | Ratio | Target | Met | CPU |\n|---|---|---|---|---|---|---|\n"

// A Row is one line of the table. Section and Work name it.
type Row struct {
	Section, Work string
	Firn, Against string // figures, with their units
	Ratio         string // of the two
	Target, Met   string
	CPU           string
}

func (r *Row) cells() []*string {
	return []*string{&r.Work, &r.Firn, &r.Against, &r.Ratio, &r.Target, &r.Met, &r.CPU}
}

// A Table has the rows of each section together.
type Table []Row

// Put replaces the row of that name, or adds it to the end of its section.
func (t *Table) Put(r Row) {
	at := len(*t)
	for i, old := range *t {
		if old.Section == r.Section {
			if at = i + 1; old.Work == r.Work {
				(*t)[i] = r
				return
			}
		}
	}
	*t = slices.Insert(*t, at, r)
}

// String returns the table in Markdown.
func (t Table) String() string {
	text := []byte(header)
	for i, r := range t {
		if i == 0 || r.Section != t[i-1].Section {
			text = fmt.Appendf(text, "| **%s** | | | | | | |\n", r.Section)
		}
		for _, cell := range r.cells() {
			text = fmt.Appendf(text, "| %s ", *cell)
		}
		text = append(text, "|\n"...)
	}
	return string(text)
}

// Cut finds the table in a page, and returns it with the text around it.
func Cut(page string) (before string, t Table, after string, err error) {
	before, after, found := strings.Cut(strings.ReplaceAll(page, "\r\n", "\n"), header)
	if !found {
		return "", nil, "", fmt.Errorf("the page has no table that starts with\n%s", header)
	}
	var r Row
	for strings.HasPrefix(after, "|") {
		var line string
		line, after, _ = strings.Cut(after, "\n")
		cells := strings.Split(strings.TrimSpace(line), "|")
		if len(cells) != len(r.cells())+2 {
			return "", nil, "", fmt.Errorf("the row %q does not have %d cells", line, len(r.cells()))
		}
		for i, cell := range r.cells() {
			*cell = strings.TrimSpace(cells[i+1])
		}
		if strings.HasPrefix(r.Work, "**") {
			r.Section = strings.Trim(r.Work, "*")
		} else {
			t.Put(r)
		}
	}
	return before, t, after, nil
}

// Number returns a figure with about three digits, and its thousands set apart.
func Number(v float64) string {
	decimals := 0
	for limit := 99.95; v != float64(int64(v)) && v < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	text := strconv.FormatFloat(v, 'f', decimals, 64)
	for at := len(text) - 3; decimals == 0 && at > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}
