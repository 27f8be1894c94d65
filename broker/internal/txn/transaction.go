package txn

import (
	"cmp"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/statelog"
)

// State is where an id is in its cycle. The numbers are Kafka's.
//
//	empty ──▶ ongoing ──▶ prepareCommit ──▶ completeCommit ──▶ ongoing or empty
//	             └──────▶ prepareAbort ───▶ completeAbort ───▶ ongoing or empty
type State int8

const (
	empty State = iota // no transaction yet in this epoch
	ongoing
	prepareCommit // decided, with markers on their way
	prepareAbort
	completeCommit
	completeAbort

	// NumStates is one more than the last State.
	NumStates
)

// String returns Kafka's name for s.
func (s State) String() string { return kmsg.TransactionState(s).String() }

func (s State) ending() bool { return s == prepareCommit || s == prepareAbort }

// A Producer is one life of a transactional id.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer stands for none.
var NoProducer = Producer{-1, -1}

// lastEpoch is the highest that is handed out. One more is kept to fence it.
const lastEpoch = math.MaxInt16 - 1

// A Partition is named as in Kafka's records, so a topic that is deleted and
// made again under an open transaction gets its marker.
type Partition struct {
	Topic  string
	Number int32
}

func (p Partition) compare(q Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.Number, q.Number))
}

// An entry is all that is stored of an id.
type entry struct {
	producer Producer
	// previous may become this producer by asking: it has asked already and may
	// have missed the answer, or it lost its epoch to a timeout and not to a rival.
	previous   Producer
	timeoutMs  int32
	state      State
	partitions []Partition // sorted, and never changed in place
	began      int64       // -1 while the state is empty
	updated    int64
}

type transaction struct {
	id string
	entry
	offset  int64 // of its last record, or -1 if that was replayed
	waiting []waiter

	statelog.Timer
}

// check refuses all but the id's current producer. x may be nil.
func (x *transaction) check(id string, p Producer) *kerr.Error {
	switch {
	case id == "":
		return kerr.InvalidRequest
	case x == nil || p.ID != x.producer.ID:
		return kerr.InvalidProducerIDMapping
	case p.Epoch != x.producer.Epoch || p.Epoch > lastEpoch:
		return kerr.ProducerFenced
	}
	return nil
}

func (e *entry) includes(p Partition) bool {
	_, found := slices.BinarySearchFunc(e.partitions, p, Partition.compare)
	return found
}
