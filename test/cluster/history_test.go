package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

type partition struct {
	topic string
	index int32
}

func (p partition) String() string { return fmt.Sprintf("%s-%d", p.topic, p.index) }

func partitionOf(r *kgo.Record) partition { return partition{r.Topic, r.Partition} }

// An entry is a record of the load.
type entry struct {
	offset int64
	number int
}

func entryOf(r *kgo.Record) entry {
	n, err := strconv.Atoi(string(r.Value))
	if err != nil {
		n = -1 // which nobody was promised
	}
	return entry{r.Offset, n}
}

// A history is what the clients have been told. It is safe for concurrent use.
type history struct {
	mu        sync.Mutex
	sent      map[string]int        // by topic: how many numbers
	promised  map[partition][]entry // acknowledged, and committed if in a transaction
	delivered map[partition][]entry // to the group, without repeats
	committed map[partition]entry   // the last that the group's commits cover
	err       error                 // the first
}

func newHistory() *history {
	return &history{sent: map[string]int{}, promised: map[partition][]entry{}, delivered: map[partition][]entry{}, committed: map[partition]entry{}}
}

func (h *history) fail(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.err = cmp.Or(h.err, err)
}

func (h *history) failure() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}

func (h *history) sending(topic string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sent[topic]++
}

func (h *history) promise(records ...*kgo.Record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range records {
		h.promised[partitionOf(r)] = append(h.promised[partitionOf(r)], entryOf(r))
	}
}

// deliver lets the group get a record again, unless it has committed it.
func (h *history) deliver(records []*kgo.Record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range records {
		p, e := partitionOf(r), entryOf(r)
		if last, ok := h.committed[p]; ok && e.offset <= last.offset {
			h.err = cmp.Or(h.err, fmt.Errorf("the group got offset %d of %s after it had committed %d", e.offset, p, last.offset+1))
		}
		if !slices.Contains(h.delivered[p], e) {
			h.delivered[p] = append(h.delivered[p], e)
		}
	}
}

func (h *history) commit(records []*kgo.Record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range records {
		h.committed[partitionOf(r)] = entryOf(r)
	}
}

// unsent returns the first number that each partition has yet to be sent.
func (h *history) unsent() map[partition]int {
	h.mu.Lock()
	defer h.mu.Unlock()
	numbers := map[partition]int{}
	for _, topic := range []string{plainTopic, atomicTopic} {
		for p := range int32(partitions) {
			numbers[partition{topic, p}] = h.sent[topic]
		}
	}
	return numbers
}

// last returns the last number that was promised in each partition.
func (h *history) last() map[partition]int {
	h.mu.Lock()
	defer h.mu.Unlock()
	numbers := map[partition]int{}
	for p, entries := range h.promised {
		numbers[p] = entries[len(entries)-1].number
	}
	return numbers
}

// reached returns nil once the group's commits cover some numbers.
func (h *history) reached(numbers map[partition]int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var errs []error
	for p, n := range numbers {
		if last, ok := h.committed[p]; !ok || last.number < n {
			errs = append(errs, fmt.Errorf("%s: the group has committed up to number %d, and not %d; %d are acknowledged", p, last.number, n, len(h.promised[p])))
		}
	}
	return errors.Join(errs...)
}

// compare requires the logs, and what the group got, to be what was promised: each
// record at its offset, in the order in which they were sent, and no other. So no
// aborted transaction is read, and none in part.
func (h *history) compare(logs map[partition][]entry) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	errs := []error{h.err}
	for p, want := range h.promised {
		if !slices.IsSortedFunc(want, func(a, b entry) int { return cmp.Compare(a.number, b.number) }) {
			errs = append(errs, fmt.Errorf("%s acknowledged records out of order: %v", p, want))
		}
		errs = append(errs, differ("the log of "+p.String(), logs[p], want), differ("what the group got of "+p.String(), h.delivered[p], want))
	}
	return errors.Join(errs...)
}

func differ(what string, got, want []entry) error {
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if same == len(got) && same == len(want) {
		return nil
	}
	const shown = 5
	got, want = got[same:], want[same:]
	return fmt.Errorf("after %d records, %s has %+v, want %+v", same, what, got[:min(len(got), shown)], want[:min(len(want), shown)])
}
