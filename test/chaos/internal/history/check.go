package history

import (
	"fmt"
	"slices"
)

// A Kind is a way to break a promise.
type Kind string

// The kinds of anomaly.
const (
	Lost           Kind = "lost write"
	LostLatest     Kind = "lost latest value"
	Doubled        Kind = "doubled write"
	Reordered      Kind = "reordered write"
	Forked         Kind = "two values at one offset"
	Phantom        Kind = "record that nobody wrote"
	AbortedRead    Kind = "aborted read"
	Torn           Kind = "torn transaction"
	Revived        Kind = "revived key"
	EarlyTombstone Kind = "tombstone removed early"
	Rewound        Kind = "rewound commit"
	EarlyReceipt   Kind = "receipt done too early"
	Untrimmed      Kind = "deleted record read"
	Stuck          Kind = "consumer short of the end"
)

// An Anomaly is one broken promise.
type Anomaly struct {
	Kind   Kind
	Detail string
}

func (a Anomaly) String() string { return string(a.Kind) + ": " + a.Detail }

// A Reason is why a record may be missing.
type Reason string

// The reasons.
const (
	Trimmed      Reason = "a trim"
	Expired      Reason = "retention"
	Erased       Reason = "an erasure"
	Superseded   Reason = "a later write"
	OldTombstone Reason = "a tombstone's expiry"
)

// A Verdict is what a history comes to.
type Verdict struct {
	// Anomalies has up to ten of each kind.
	Anomalies []Anomaly
	// Excused counts the records that consumers passed over for a reason.
	Excused map[Reason]int
}

// maxOfAKind keeps one lost segment from burying everything else.
const maxOfAKind = 10

type keyOf struct{ topic, key string }

type place struct {
	Position
	offset int64
}

type checker struct {
	*History
	writes   map[int64]*Write
	logs     map[Log]*layout
	erasures map[keyOf][]*Erasure
	commits  map[place][]*Commit
	// shown has the time at which a part of each transaction was first seen committed.
	shown map[*Transaction]Time
	// seen is the same for a commit, and gone for a write that a consumer passed over.
	seen map[*Commit]Time
	gone map[*Write]Time

	Verdict
	counts map[Kind]int
}

// Check judges a history.
func Check(h *History) Verdict {
	c := &checker{
		History: h, writes: map[int64]*Write{}, logs: map[Log]*layout{}, erasures: map[keyOf][]*Erasure{}, commits: map[place][]*Commit{},
		shown: map[*Transaction]Time{}, seen: map[*Commit]Time{}, gone: map[*Write]Time{},
		Verdict: Verdict{Excused: map[Reason]int{}}, counts: map[Kind]int{},
	}
	c.index()
	c.checkRecords()
	c.settleTransactions()
	c.layOut()
	c.checkOrder()
	for _, s := range h.Scans {
		c.checkScan(s)
	}
	c.checkReturns()
	c.checkGroups()
	c.checkErasures()
	c.checkPositions()
	return c.Verdict
}

func (c *checker) index() {
	for _, w := range c.Writes {
		c.writes[w.ID] = w
	}
	for _, t := range c.Trims {
		y := c.layoutOf(t.Log)
		y.trims = append(y.trims, t)
	}
	for _, e := range c.Erasures {
		key := keyOf{e.Topic, e.Key}
		c.erasures[key] = append(c.erasures[key], e)
	}
	for _, commit := range c.Commits {
		at := place{commit.Position, commit.Offset}
		c.commits[at] = append(c.commits[at], commit)
	}
}

func (c *checker) report(kind Kind, format string, args ...any) {
	if c.counts[kind]++; c.counts[kind] <= maxOfAKind {
		c.Anomalies = append(c.Anomalies, Anomaly{kind, fmt.Sprintf(format, args...)})
	}
}

// written returns the write that a record is a true copy of, or nil.
func (c *checker) written(l Log, r Record) *Write {
	if w := c.writes[r.ID]; w != nil && w.Log == l && w.Key == r.Key && w.Tombstone == r.Tombstone {
		return w
	}
	return nil
}

// checkRecords sees that all that was read had been written there, or is an
// erasure's tombstone.
func (c *checker) checkRecords() {
	for _, s := range c.Scans {
		for _, r := range s.Records {
			farewell := r.ID == 0 && r.Tombstone && c.Topics[s.Topic].Compacted && c.erased(s.Log, r.Key, -1, r.At)
			if c.written(s.Log, r) == nil && !farewell {
				c.report(Phantom, "%s has %+v", s.Log, r)
			}
		}
	}
}

// settleTransactions takes a transaction to be committed once any of it has shown.
func (c *checker) settleTransactions() {
	shown := func(t *Transaction, at Time, what any) {
		if !perhaps(t, at) {
			c.report(AbortedRead, "%v", what)
		} else if t != nil {
			c.shown[t] = min(at, c.committedBy(t))
		}
	}
	for _, s := range c.Scans {
		for _, r := range s.Records {
			if w := c.written(s.Log, r); w != nil && s.Committed {
				shown(w.Transaction, r.At, w)
			}
		}
	}
	for _, l := range c.Lookups {
		if commits := c.commitsOf(l); len(commits) == 1 {
			shown(commits[0].Transaction, l.Ended, fmt.Sprintf("the offset %d of %v", l.Offset, l.Position))
			keepFirst(c.seen, commits[0], l.Ended)
		}
	}
}

// committedBy returns when a transaction was known to be committed, or Never.
func (c *checker) committedBy(t *Transaction) Time {
	if at, ok := c.shown[t]; ok {
		return at
	}
	if t.Asked {
		return t.Ended
	}
	return Never
}

// surely reports whether a part of a transaction, or of none, surely takes effect.
func (c *checker) surely(t *Transaction) bool { return t == nil || c.committedBy(t) != Never }

// perhaps reports whether it may have by some time.
func perhaps(t *Transaction, at Time) bool { return t == nil || t.Asked && t.Began < at }

func keepFirst[K comparable](times map[K]Time, key K, at Time) {
	if first, ok := times[key]; !ok || at < first {
		times[key] = at
	}
}

// absent reports whether a broker, or with anyNode any, may have answered a question
// of some time from its old state.
func (c *checker) absent(node int32, at Time) bool {
	return slices.ContainsFunc(c.Absences, func(a *Absence) bool { return (node == anyNode || node == a.Node) && a.Began < at && at < a.Ended })
}

const anyNode = -1
