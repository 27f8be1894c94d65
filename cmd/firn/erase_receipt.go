package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/firnlog/firn/internal/erasure"
)

// maxUnmatchedNamed keeps a warning on the screen. The receipt has them all.
const maxUnmatchedNamed = 20

// A receiptView is a receipt with the keys that it counts, if this command was given them.
type receiptView struct {
	*erasure.Receipt
	given []givenKey
}

// show prints the keys themselves only to a terminal. A file or a pipe may be
// kept as proof, and must not become the last copy of a key.
func (v receiptView) show(p *process, asJSON bool) error {
	defer v.warn(p.stderr)
	if !asJSON {
		return v.print(p.stdout, p.onTerminal && v.given != nil)
	}
	var sources []string
	for _, k := range v.given {
		sources = append(sources, k.source)
	}
	return printJSON(p.stdout, struct {
		*erasure.Receipt
		Sources []string `json:"sources,omitempty"`
	}{v.Receipt, sources})
}

func (v receiptView) print(w io.Writer, withKeys bool) error {
	t := newTable(w)
	if v.State == erasure.DryRun {
		t.row("Dry run", "nothing was removed")
	} else {
		t.row("Erasure", v.ID)
		t.row("State", v.State)
		t.row("Requested", moment(v.RequestedAt))
		t.row("Requested by", printable(v.RequestedBy))
		t.row("Done", moment(v.DoneAt))
	}
	t.row("Matches", totalMatches(v.Receipt))
	for _, disk := range v.WrittenOff {
		t.row("Written off", fmt.Sprintf("data directory %s of node %d, which may still have the records if it exists", disk.Dir, disk.Node))
	}
	t.row()
	v.printPartitions(t)
	t.row()
	v.printKeys(t, withKeys)
	if notes := v.notes(); len(notes) > 0 {
		t.row("\n" + strings.Join(notes, "\n"))
	}
	return t.Flush()
}

func (v receiptView) printPartitions(t table) {
	t.row("PARTITION", "CUT-OFF", "MATCHES", "GONE", "TOMBSTONES EXPIRE BY")
	for _, p := range v.Partitions {
		var cutoff, matches any = "-", "-"
		if p.Cutoff != nil {
			cutoff = p.Cutoff.Offset
		}
		if p.Counted {
			matches = p.Matches
		}
		gone := moment(p.GoneAt)
		if p.Blocker != nil {
			gone = "blocked"
		} else if p.Progress != nil {
			gone = fmt.Sprintf("%s %d/%d", p.Progress.Stage, p.Progress.Done, p.Progress.Total)
		}
		t.row(fmt.Sprintf("%s-%d", p.Topic, p.Partition), cutoff, matches, gone, moment(p.TombstonesExpireBy))
	}
}

func (v receiptView) printKeys(t table, withKeys bool) {
	columns := 2
	if withKeys {
		columns = 4
	} else if v.given != nil {
		columns = 3
	}
	t.row([]any{"SELECTOR", "MATCHES", "GIVEN AS", "KEY"}[:columns]...)
	counted := isCounted(v.Receipt)
	for i, n := range v.Matches {
		cells := []any{v.position(i), n}
		if !counted {
			cells[1] = "-"
		} else if n == 0 {
			cells[1] = "0 (NONE)"
		}
		if v.given != nil {
			cells = append(cells, v.given[i].source, v.given[i].escaped())
		}
		t.row(cells[:columns]...)
	}
}

// position is all that a stored receipt knows of a key.
func (v receiptView) position(i int) string {
	if i < v.Keys {
		return fmt.Sprint("key ", i+1)
	}
	return fmt.Sprint("prefix ", i-v.Keys+1)
}

func (v receiptView) notes() []string {
	notes := explainBlockers(v.Receipt)
	if slices.ContainsFunc(v.Partitions, func(p erasure.Partition) bool { return p.TombstonesExpireBy != 0 }) {
		notes = append(notes, "Until a tombstone expires it holds its key, though no value.")
	}
	if v.State == erasure.Pending || v.State == erasure.Blocked {
		notes = append(notes, fmt.Sprintf("The records may not be gone yet. To wait for that, and for each key's matches: firn erasures %s --wait", v.ID))
	}
	return notes
}

// warn comes last and on stderr, so that neither a long receipt nor a redirection hides it.
func (v receiptView) warn(w io.Writer) {
	for _, warning := range v.Warnings {
		fmt.Fprintln(w, "WARNING:", warning)
	}
	missed := unmatched(v.Receipt)
	for _, i := range missed[:min(len(missed), maxUnmatchedNamed)] {
		name := v.position(i)
		if v.given != nil {
			name = v.given[i].source
		}
		fmt.Fprintf(w, "WARNING: no record matched %s\n", name)
	}
	if more := len(missed) - maxUnmatchedNamed; more > 0 {
		fmt.Fprintf(w, "WARNING: nor %d more, which the receipt shows\n", more)
	}
}

func isCounted(r *erasure.Receipt) bool {
	return !slices.ContainsFunc(r.Partitions, func(p erasure.Partition) bool { return !p.Counted })
}

// unmatched returns the positions of the keys and prefixes that are known to have no record.
func unmatched(r *erasure.Receipt) (positions []int) {
	if !isCounted(r) {
		return nil
	}
	for i, n := range r.Matches {
		if n == 0 {
			positions = append(positions, i)
		}
	}
	return positions
}

func totalMatches(r *erasure.Receipt) string {
	if !isCounted(r) {
		return "not counted yet"
	}
	var total int64
	for _, p := range r.Partitions {
		total += p.Matches
	}
	return count(total, "record")
}

func topicsOf(r *erasure.Receipt) (topics []string) {
	for _, p := range r.Partitions {
		topics = append(topics, p.Topic)
	}
	return slices.Compact(topics)
}

func moment(ms int64) string {
	switch t := time.UnixMilli(ms).UTC(); {
	case ms == 0:
		return "-"
	case t.Year() > 9999: // a config at its maximum
		return "never"
	default:
		return t.Format(time.RFC3339)
	}
}
