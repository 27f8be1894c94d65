// Package statelog keeps state machines in the partitions of an internal topic.
// It owns all that such a machine lacks: the log, the clock, the lock and the
// callers that wait.
//
// It promises that
//   - a machine has replayed its whole partition before its first turn, takes
//     one turn at a time, and is its partition's only writer;
//   - nobody learns the result of a turn, even one that only reads, until that
//     turn's records and all earlier ones are durable;
//   - turns do not wait for each other's syncs, and so share them;
//   - after a failed write the machine is thrown away, and another is loaded.
package statelog

import (
	"cmp"
	"errors"
	"iter"
	"math"

	"github.com/firnlog/firn/internal/record"
)

const (
	// MaxBatchBytes is what the topic must allow. A machine keeps each of its
	// records well below it.
	MaxBatchBytes = 32 << 20
	// batchBytes is where a turn's records are cut into batches, so that
	// consumers of the topic are spared huge ones.
	batchBytes = 512 << 10

	// Everything is what a Read rests on if it cannot name one record.
	Everything int64 = math.MaxInt64
)

var (
	// ErrLoading means that a turn was not taken, as its machine is not loaded yet.
	ErrLoading = errors.New("the coordinator is loading")
	// ErrElsewhere means that the machine runs on another broker.
	ErrElsewhere = errors.New("this broker is not the coordinator")
	// ErrUnavailable means that a turn may or may not have had its effect.
	ErrUnavailable = errors.New("the coordinator is not available")
)

// A Machine is state that can be rebuilt from the records that it stores. It
// needs no clock, goroutine or lock.
type Machine interface {
	// Replay applies a stored batch, which it must not keep.
	Replay(record.Batch) error
	// Start is the turn that follows the last Replay.
	Start(*Turn)
	// Due returns when Tick next has work, or clock.Never.
	Due() int64
	// Tick does all that is due.
	Tick(*Turn)
}

// A Turn is one step of a machine: the time goes in, records and replies come out.
type Turn struct {
	Now    int64
	Offset int64 // that the first record will get
	Epoch  int32 // of the log; each later owner has a higher one
	// Room, if set, bounds the encoded records of one batch. The log refuses more,
	// which costs the machine its life.
	Room int

	Records []record.Record
	Offered *Offer
	Replies []Reply
}

// An Offer is a batch in a producer's name: part of a transaction, or its marker.
type Offer struct {
	Batch record.Batch
	Taken func()
}

// A Caller stands for a request that may be answered in a later turn. It is never 0.
type Caller uint64

// A Reply answers a Caller. It is dropped if that has gone.
type Reply struct {
	To    Caller
	Value any
}

// Store adds a record to the log. A nil value deletes the key. A crash may keep
// only the first few records of a turn.
func (t *Turn) Store(key, value []byte) {
	t.Records = append(t.Records, record.Record{Timestamp: t.Now, Key: key, Value: value})
}

// Offer adds one batch after the turn's records. The log refuses it if its epochs
// are over, which fails the turn and harms nothing. So the machine changes only
// in taken, which must store no record.
func (t *Turn) Offer(b record.Batch, taken func()) { t.Offered = &Offer{b, taken} }

// Reply answers a caller. The machine must not change value afterwards.
func (t *Turn) Reply(to Caller, value any) { t.Replies = append(t.Replies, Reply{to, value}) }

// batches yields what the turn appends to the log.
func (t *Turn) batches() iter.Seq[record.Batch] {
	return func(yield func(record.Batch) bool) {
		most := min(batchBytes, cmp.Or(t.Room, batchBytes))
		for rest := t.Records; len(rest) > 0; {
			n := 1 // a larger record stands alone
			for size := encodedBytes(rest[0]); n < len(rest) && size+encodedBytes(rest[n]) <= most; n++ {
				size += encodedBytes(rest[n])
			}
			if !yield(record.Build(record.BuildOptions{}, rest[:n]...)) {
				return
			}
			rest = rest[n:]
		}
	}
}

// encodedBytes is at least what a record without headers takes in a batch.
func encodedBytes(r record.Record) int {
	const framing = 32
	return framing + len(r.Key) + len(r.Value)
}
