// Package producers is what one partition remembers of its idempotent
// producers, so that a resent batch is stored once and a missing one is
// noticed. It is a state machine with no clock, lock or I/O.
package producers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/firnlog/firn/internal/record"
)

const (
	// remembered is how many batches a producer may have in flight.
	remembered = 5
	// Max bounds the producers of one partition. Past it, the tenth that has
	// been quiet for longest expires early.
	Max = 10_000
)

// Errors of Check.
var (
	ErrOutOfOrder = errors.New("out of order sequence number")
	ErrFenced     = errors.New("the producer's epoch is over")
)

// A Batch is where one of a producer's batches went.
type Batch struct {
	FirstSequence int32 `json:"first"`
	LastSequence  int32 `json:"last"`
	Offset        int64 `json:"offset"`
	Timestamp     int64 `json:"timestamp"`
}

// A Producer is the state of one producer id.
type Producer struct {
	ID       int64   `json:"id"`
	Epoch    int16   `json:"epoch"`
	LastSeen int64   `json:"last_seen"` // broker time
	Batches  []Batch `json:"batches"`   // oldest first

	// opening is the sequence number that the producer arrived with, and the
	// only one accepted while it has no batch.
	opening int32
}

func (p *Producer) nextSequence() int32 {
	if len(p.Batches) == 0 {
		return p.opening
	}
	return (p.Batches[len(p.Batches)-1].LastSequence + 1) & math.MaxInt32
}

// A Snapshot is an immutable copy of a Table, sorted by producer id.
type Snapshot []Producer

// A Table holds a partition's producers. The zero Table is empty.
type Table struct{ byID map[int64]*Producer }

// Restore returns the table that s was taken from.
func Restore(s Snapshot) *Table {
	t := new(Table)
	for _, p := range s {
		p.Batches = slices.Clone(p.Batches)
		t.add(&p)
	}
	return t
}

// Snapshot returns the state as of the batches below an offset.
func (t *Table) Snapshot(below int64) Snapshot {
	var s Snapshot
	for _, p := range t.byID {
		n, _ := slices.BinarySearchFunc(p.Batches, below, func(b Batch, offset int64) int { return cmp.Compare(b.Offset, offset) })
		if n > 0 {
			s = append(s, Producer{ID: p.ID, Epoch: p.Epoch, LastSeen: p.LastSeen, Batches: slices.Clone(p.Batches[:n])})
		}
	}
	slices.SortFunc(s, func(a, b Producer) int { return cmp.Compare(a.ID, b.ID) })
	return s
}

// Check says whether b may be appended. If it is in the log already, resent
// is true and earlier says where.
func (t *Table) Check(b record.Batch) (earlier Batch, resent bool, err error) {
	p := t.byID[b.ProducerID()]
	if p == nil {
		// It may have expired, so as in Kafka any sequence number will do.
		return Batch{}, false, nil
	}
	var want int32
	switch epoch := b.ProducerEpoch(); {
	case epoch < p.Epoch:
		return Batch{}, false, fmt.Errorf("%w: producer %d sent epoch %d, and has reached %d", ErrFenced, p.ID, epoch, p.Epoch)
	case epoch == p.Epoch:
		for _, old := range p.Batches {
			if old.FirstSequence == b.BaseSequence() && old.LastSequence == b.LastSequence() {
				return old, true, nil
			}
		}
		want = p.nextSequence()
	}
	if b.BaseSequence() != want {
		return Batch{}, false, fmt.Errorf("%w: producer %d sent %d, and %d is next", ErrOutOfOrder, p.ID, b.BaseSequence(), want)
	}
	return Batch{}, false, nil
}

// Apply records a batch that has its place in the log.
func (t *Table) Apply(b record.Batch, now int64) {
	p := t.Expect(b, now)
	if p == nil {
		return
	}
	if p.Epoch != b.ProducerEpoch() {
		p.Epoch, p.opening, p.Batches = b.ProducerEpoch(), b.BaseSequence(), p.Batches[:0]
	}
	if len(p.Batches) == remembered {
		p.Batches = slices.Delete(p.Batches, 0, 1)
	}
	p.Batches = append(p.Batches, Batch{b.BaseSequence(), b.LastSequence(), b.BaseOffset(), b.MaxTimestamp()})
	p.LastSeen = now
}

// Expect notes a batch that will be sent again. Without that, the second batch
// of an unknown producer would overtake a first one that found the disk full.
// It returns the batch's producer, if it has one.
func (t *Table) Expect(b record.Batch, now int64) *Producer {
	if b.ProducerID() < 0 {
		return nil
	}
	p := t.byID[b.ProducerID()]
	if p == nil {
		p = &Producer{ID: b.ProducerID(), Epoch: b.ProducerEpoch(), LastSeen: now, opening: b.BaseSequence()}
		t.add(p)
	}
	return p
}

// ExpectAll is Expect for the producers of an older table whose batches have
// all been cut from the log.
func (t *Table) ExpectAll(cut *Table) {
	for id, p := range cut.byID {
		if t.byID[id] == nil {
			t.add(&Producer{ID: id, Epoch: p.Epoch, LastSeen: p.LastSeen, opening: p.opening})
		}
	}
}

// Expire forgets the producers last seen before a time.
func (t *Table) Expire(before int64) {
	maps.DeleteFunc(t.byID, func(_ int64, p *Producer) bool { return p.LastSeen < before })
}

func (t *Table) add(p *Producer) {
	if t.byID == nil {
		t.byID = map[int64]*Producer{}
	}
	if len(t.byID) >= Max {
		quietest := slices.SortedFunc(maps.Values(t.byID), func(a, b *Producer) int {
			return cmp.Or(cmp.Compare(a.LastSeen, b.LastSeen), cmp.Compare(a.ID, b.ID))
		})
		for _, old := range quietest[:Max/10] {
			delete(t.byID, old.ID)
		}
	}
	t.byID[p.ID] = p
}
