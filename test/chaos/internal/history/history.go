// Package history judges a Kafka broker by what its clients were told. It shares no
// code with the broker, and knows only the promises.
//
// A request that failed or timed out may have taken effect, and may do so later. So
// it is never held against the broker, and excuses whatever it could have done.
package history

import (
	"fmt"
	"math"
	"time"
)

// Time counts from the start of a run, on the one clock of all clients.
type Time = time.Duration

// Never is the end of a request whose outcome is unknown.
const Never Time = math.MaxInt64

// A Span is when a request was made, and when it was answered with success.
type Span struct{ Began, Ended Time }

// Acknowledged reports whether the request is known to have taken effect.
func (s Span) Acknowledged() bool { return s.Ended != Never }

func (s Span) before(other Span) bool { return s.Ended < other.Began }

// A History is all that happened in one run.
type History struct {
	Topics   map[string]*Topic
	Writes   []*Write // in the order in which they were sent
	Scans    []*Scan
	Trims    []*Trim
	Erasures []*Erasure
	Commits  []*Commit
	Lookups  []*Lookup
	Absences []*Absence
}

// A Topic says how records may leave it. One that is deleted and made again is a
// new Topic, under a new name in the history.
type Topic struct {
	// Compacted says that it was, at some time.
	Compacted bool
	// Retention is retention.ms or 0, and TombstoneTime is delete.retention.ms.
	Retention, TombstoneTime Time
	// Lossy says that it had a replication factor of 1 in a run that loses disks.
	// Its offsets can then be used twice, and little is promised.
	Lossy bool
}

// A Log is one partition.
type Log struct {
	Topic     string
	Partition int32
}

func (l Log) String() string { return fmt.Sprintf("%s-%d", l.Topic, l.Partition) }

// A Write is one record that an idempotent producer sent.
type Write struct {
	Log
	Span
	// ID is in the record. It is positive, and larger than that of any sent before.
	ID        int64
	Key       string
	Tombstone bool
	// Producer tells one life of a client from all others.
	Producer    int64
	Transaction *Transaction // or nil
	// Offset is where it was acknowledged.
	Offset int64
}

func (w *Write) String() string { return fmt.Sprintf("record %d (key %q) of %s", w.ID, w.Key, w.Log) }

// A Transaction is aborted unless its producer asked to commit it, which it does
// only once all its parts are acknowledged. Its span is that of the commit.
type Transaction struct {
	Span
	Asked bool
}

// A Scan is an unbroken reading of one log by one consumer. No fetch of it was sent
// before it Began.
type Scan struct {
	Log
	Began Time
	From  int64
	// Committed is its isolation level.
	Committed bool
	// Group is set if a member of one read it. The members share a group's work.
	Group string
	// Goal, if it is positive, is an offset that the reading must reach. It is set
	// once the faults are over and nothing is being written below it.
	Goal    int64
	Records []Record
}

// A Record is what a consumer was given.
type Record struct {
	Offset int64
	// ID is 0 for a record that has none, and -1 for one that is damaged.
	ID        int64
	Key       string
	Tombstone bool
	At        Time
}

// A Trim is a request to delete the records below an offset.
type Trim struct {
	Log
	Span
	Below int64
}

// An Erasure is a request to remove a key from a topic. Its span is that of the request.
type Erasure struct {
	Span
	Topic, Key string
	// DoneAt is when its receipt was seen to say done, or Never.
	DoneAt Time
	// Cutoffs are that receipt's, by partition.
	Cutoffs map[int32]int64
	// Remains has the ids of the records with the key that were found in the bucket
	// or on a disk after that.
	Remains []int64
}

// A Position is a group's place in a log.
type Position struct {
	Group string
	Log
}

// A Commit is a request to store a position.
type Commit struct {
	Position
	Span
	Offset      int64
	Transaction *Transaction // or nil
}

// A Lookup is an answer about a position, with no transaction pending. Its offset
// is -1 if there was none.
type Lookup struct {
	Position
	Span
	Offset int64
	Node   int32 // that answered
}

// An Absence is a time in which a running broker may have been replaced without
// knowing it. It may then answer a question from its old state.
type Absence struct {
	Span
	Node int32
}
