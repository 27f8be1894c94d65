package history

import (
	"slices"
	"testing"
)

var plain, compacted, expiring, lossy = Log{"plain", 0}, Log{"compacted", 0}, Log{"expiring", 0}, Log{"lossy", 0}

// A story is a history in which each step takes one tick.
type story struct {
	History
	now Time
}

func newStory() *story {
	return &story{History: History{Topics: map[string]*Topic{
		"plain": {}, "compacted": {Compacted: true, TombstoneTime: 100}, "expiring": {Retention: 100}, "lossy": {Lossy: true},
	}}}
}

func (s *story) tick() Time { s.now++; return s.now }
func (s *story) span() Span { return Span{s.tick(), s.tick()} }

func (s *story) write(l Log, key string, offset int64) *Write {
	w := &Write{Log: l, Span: s.span(), ID: int64(len(s.Writes) + 1), Key: key, Offset: offset}
	s.Writes = append(s.Writes, w)
	return w
}

func (s *story) remove(l Log, key string, offset int64) *Write {
	w := s.write(l, key, offset)
	w.Tombstone = true
	return w
}

func unanswered(w *Write) *Write { w.Ended = Never; return w }

// at is a write as a consumer got it from another offset.
func at(offset int64, w *Write) *Write {
	moved := *w
	moved.Offset = offset
	return &moved
}

func (s *story) read(l Log, writes ...*Write) *Scan {
	scan := &Scan{Log: l, Began: s.tick(), Committed: true}
	for _, w := range writes {
		scan.Records = append(scan.Records, Record{w.Offset, w.ID, w.Key, w.Tombstone, s.tick()})
	}
	s.Scans = append(s.Scans, scan)
	return scan
}

func (s *story) transaction(asked, answered bool, writes ...*Write) *Transaction {
	t := &Transaction{Span: s.span(), Asked: asked}
	if !answered {
		t.Ended = Never
	}
	for _, w := range writes {
		w.Transaction = t
	}
	return t
}

func (s *story) erase(l Log, key string, cutoff int64) *Erasure {
	e := &Erasure{Span: s.span(), Topic: l.Topic, Key: key, DoneAt: s.tick(), Cutoffs: map[int32]int64{0: cutoff}}
	s.Erasures = append(s.Erasures, e)
	return e
}

func (s *story) trim(l Log, below int64) { s.Trims = append(s.Trims, &Trim{l, s.span(), below}) }

func (s *story) commit(offset int64) *Commit {
	c := &Commit{Position: Position{"g", plain}, Span: s.span(), Offset: offset}
	s.Commits = append(s.Commits, c)
	return c
}

func (s *story) lookUp(offset int64) {
	s.Lookups = append(s.Lookups, &Lookup{Position{"g", plain}, s.span(), offset, 1})
}

func (s *story) absent(node int32) {
	s.Absences = append(s.Absences, &Absence{Span{s.tick(), Never}, node})
}

var stories = []struct {
	name string
	want Kind // or none
	tell func(s *story)
}{
	{"all is read", "", func(s *story) { s.read(plain, s.write(plain, "a", 0), s.write(plain, "a", 1)).Goal = 1 }},
	{"an acknowledged write is passed over", Lost, func(s *story) { s.write(plain, "a", 0); s.read(plain, s.write(plain, "a", 1)) }},
	{"an unanswered write is", "", func(s *story) { unanswered(s.write(plain, "a", 0)); s.read(plain, s.write(plain, "b", 1)) }},
	{"an unanswered write is read, and later passed over", Lost, func(s *story) {
		s.read(plain, unanswered(s.write(plain, "a", 0)))
		s.read(plain, s.write(plain, "b", 1))
	}},
	{"a write is read twice", Doubled, func(s *story) { w := s.write(plain, "a", 0); s.read(plain, w, at(1, w)) }},
	{"an offset is given out again", Forked, func(s *story) { s.write(plain, "a", 0); s.write(plain, "b", 0) }},
	{"that happens after a lost disk", "", func(s *story) { s.write(lossy, "a", 0); s.read(lossy, s.write(lossy, "b", 0)) }},
	{"a later write is put first", Reordered, func(s *story) { s.write(plain, "a", 1); s.write(plain, "b", 0).Producer = 2 }},
	{"a producer's writes in flight change places", Reordered, func(s *story) { s.write(plain, "a", 1).Ended = 50; s.write(plain, "b", 0) }},
	{"two producers' do", "", func(s *story) { s.write(plain, "a", 1).Ended = 50; s.write(plain, "b", 0).Producer = 2 }},
	{"a consumer goes back", Reordered, func(s *story) { w := s.write(plain, "a", 0); s.read(plain, w, w) }},
	{"a record of another topic is read", Phantom, func(s *story) { s.read(lossy, s.write(plain, "a", 0)) }},
	{"a record is damaged", Phantom, func(s *story) { s.read(plain, unanswered(s.write(plain, "a", 0))).Records[0].ID = -1 }},

	{"an aborted write is read", AbortedRead, func(s *story) { w := s.write(plain, "a", 0); s.transaction(false, false, w); s.read(plain, w) }},
	{"it is read uncommitted", "", func(s *story) {
		w := s.write(plain, "a", 0)
		s.transaction(false, false, w)
		s.read(plain, w).Committed = false
		s.read(plain, s.write(plain, "b", 1))
	}},
	{"a committed write is passed over", Lost, func(s *story) {
		s.transaction(true, true, s.write(plain, "a", 0))
		s.read(plain, s.write(plain, "b", 1))
	}},
	{"a write is read before its commit is asked for", AbortedRead, func(s *story) {
		w := s.write(plain, "a", 0)
		s.read(plain, w)
		s.transaction(true, true, w)
	}},
	{"half of a transaction in doubt shows", Torn, func(s *story) {
		a, b := s.write(plain, "a", 0), s.write(expiring, "b", 0)
		s.transaction(true, false, a, b)
		s.read(expiring, b)
		s.read(plain, s.write(plain, "c", 1))
	}},
	{"its records show, and not its offset", Torn, func(s *story) {
		w, c := s.write(plain, "a", 0), s.commit(7)
		c.Transaction = s.transaction(true, false, w)
		s.read(plain, w)
		s.lookUp(-1)
	}},
	{"an aborted offset shows", AbortedRead, func(s *story) { s.commit(7).Transaction = s.transaction(false, false); s.lookUp(7) }},

	{"a superseded value goes", "", func(s *story) { s.write(compacted, "a", 0); s.read(compacted, s.write(compacted, "a", 1)) }},
	{"the latest goes", LostLatest, func(s *story) { s.write(compacted, "a", 0); s.read(compacted, s.write(compacted, "b", 1)) }},
	{"an aborted write supersedes", LostLatest, func(s *story) {
		s.write(compacted, "a", 0)
		s.transaction(false, false, s.write(compacted, "a", 1))
		s.read(compacted, s.write(compacted, "b", 2))
	}},
	{"an open transaction's does", LostLatest, func(s *story) {
		s.write(compacted, "a", 0)
		b, later := s.write(compacted, "b", 1), s.write(compacted, "a", 2)
		s.read(compacted, b)
		s.transaction(true, true, later)
	}},
	{"an unanswered write may", "", func(s *story) {
		s.write(compacted, "a", 0)
		unanswered(s.write(compacted, "a", 0))
		s.read(compacted, s.write(compacted, "b", 1))
	}},
	{"it is not there in the end", LostLatest, func(s *story) {
		s.write(compacted, "a", 0)
		unanswered(s.write(compacted, "a", 0))
		s.read(compacted, s.write(compacted, "b", 1)).Goal = 1
	}},
	{"nor is a transaction in doubt", LostLatest, func(s *story) {
		s.write(compacted, "a", 0)
		s.transaction(true, false, s.write(compacted, "a", 1))
		s.read(compacted, s.write(compacted, "b", 3)).Goal = 3
	}},
	{"an unanswered tombstone need not be", "", func(s *story) {
		s.write(compacted, "a", 0)
		unanswered(s.remove(compacted, "a", 0))
		s.read(compacted, s.write(compacted, "b", 2)).Goal = 2
	}},
	{"a superseded value goes, and comes back", Revived, func(s *story) {
		old, latest := s.write(compacted, "a", 0), s.write(compacted, "a", 1)
		s.read(compacted, latest)
		s.read(compacted, old, latest)
	}},
	{"a tombstone goes at once", EarlyTombstone, func(s *story) { s.remove(compacted, "a", 0); s.read(compacted, s.write(compacted, "b", 1)) }},
	{"it goes in its time", "", func(s *story) {
		s.write(compacted, "a", 0)
		s.remove(compacted, "a", 1)
		s.now += 100
		s.read(compacted, s.write(compacted, "b", 2))
	}},
	{"it goes, and its value stays", Revived, func(s *story) {
		a := s.write(compacted, "a", 0)
		s.remove(compacted, "a", 1)
		s.now += 100
		s.read(compacted, a, s.write(compacted, "b", 2))
	}},

	{"retention is early", Lost, func(s *story) { s.write(expiring, "a", 0); s.read(expiring, s.write(expiring, "b", 1)) }},
	{"it is due", "", func(s *story) { s.write(expiring, "a", 0); s.now += 100; s.read(expiring, s.write(expiring, "b", 1)) }},
	{"a trim takes what it was asked to", "", func(s *story) { s.write(plain, "a", 0); s.trim(plain, 1); s.read(plain, s.write(plain, "b", 1)) }},
	{"it takes more", Lost, func(s *story) { s.write(plain, "a", 1); s.trim(plain, 1); s.read(plain, s.write(plain, "b", 2)) }},
	{"it is undone", Untrimmed, func(s *story) { w := s.write(plain, "a", 0); s.trim(plain, 1); s.read(plain, w) }},

	{"an erasure takes its key, and leaves a tombstone", "", func(s *story) {
		s.write(compacted, "a", 0)
		s.erase(compacted, "a", 1)
		s.read(compacted, &Write{Offset: 1, Key: "a", Tombstone: true}, s.write(compacted, "b", 2))
	}},
	{"a tombstone comes unasked", Phantom, func(s *story) { s.read(compacted, &Write{Key: "a", Tombstone: true}) }},
	{"an erasure takes a later value", Lost, func(s *story) {
		s.erase(plain, "a", 0)
		s.write(plain, "a", 0)
		s.read(plain, s.write(plain, "b", 1))
	}},
	{"its cut-off is late", Lost, func(s *story) { s.erase(plain, "a", 1); s.write(plain, "a", 0) }},
	{"its cut-off is early", EarlyReceipt, func(s *story) { s.write(plain, "a", 0); s.erase(plain, "a", 0) }},
	{"its bytes stay", EarlyReceipt, func(s *story) { w := s.write(plain, "a", 0); s.erase(plain, "a", 1).Remains = []int64{w.ID} }},
	{"they stay in a topic that loses disks", EarlyReceipt, func(s *story) { w := s.write(lossy, "a", 0); s.erase(lossy, "a", 1).Remains = []int64{w.ID} }},
	{"its receipt leaves out a partition", EarlyReceipt, func(s *story) { s.write(plain, "a", 0); s.erase(plain, "a", 1).Cutoffs = nil }},
	{"its record comes back", Revived, func(s *story) { w := s.write(plain, "a", 0); s.erase(plain, "a", 1); s.read(plain, w) }},

	{"a commit is overwritten", "", func(s *story) { s.lookUp(-1); s.commit(9); s.commit(3); s.lookUp(3) }},
	{"a commit is forgotten", Rewound, func(s *story) { s.commit(3); s.commit(9); s.lookUp(3) }},
	{"all are", Rewound, func(s *story) { s.commit(3); s.lookUp(-1) }},
	{"an unanswered commit lands late", "", func(s *story) { s.commit(3).Ended = Never; s.commit(9); s.lookUp(3) }},
	{"it shows, and is forgotten", Rewound, func(s *story) { s.commit(3); s.commit(9).Ended = Never; s.lookUp(9); s.lookUp(3) }},
	{"it shows, and comes back", Rewound, func(s *story) { s.commit(3).Ended = Never; s.lookUp(3); s.commit(9); s.lookUp(3) }},
	{"a broker that may have been replaced is behind", "", func(s *story) { s.commit(3); s.absent(1); s.commit(9); s.lookUp(3) }},
	{"another is", Rewound, func(s *story) { s.commit(3); s.absent(2); s.commit(9); s.lookUp(3) }},
	{"an offset is made up", Phantom, func(s *story) { s.lookUp(3) }},

	{"a consumer stops short", Stuck, func(s *story) { s.read(lossy, s.write(lossy, "a", 0)).Goal = 1 }},
	{"a group skips a record between two members", Lost, func(s *story) {
		a, b, c := s.write(plain, "a", 0), s.write(plain, "b", 1), s.write(plain, "c", 2)
		s.read(plain, a).Group = "g"
		second := s.read(plain, c)
		second.Group, second.From = "g", 2
		s.read(plain, a, b, c)
	}},
	{"a tombstone expires before a group comes to it", "", func(s *story) {
		gone, kept := s.remove(compacted, "b", 0), s.write(compacted, "a", 1)
		s.read(compacted, gone, kept).Goal = 1
		s.now += 100
		late := s.read(compacted, kept)
		late.Group, late.From = "g", 1
	}},
	{"an erasure takes another key", Lost, func(s *story) {
		s.write(plain, "a", 0)
		s.erase(plain, "b", 1)
		s.read(plain, s.write(plain, "c", 1))
	}},
}

func TestEachAnomalyIsFoundAndWhatIsAllowedIsNot(t *testing.T) {
	for _, c := range stories {
		s := newStory()
		c.tell(s)
		found := Check(&s.History).Anomalies
		if (len(found) == 0) != (c.want == "") || slices.ContainsFunc(found, func(a Anomaly) bool { return a.Kind != c.want }) {
			t.Errorf("%s: want %q, got %v", c.name, c.want, found)
		}
	}
}
