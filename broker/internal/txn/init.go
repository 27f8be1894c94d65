package txn

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/broker/internal/statelog"
)

// ErrNeedsProducerID asks for an Init again, with a Fresh id. Getting one may
// take a write to the bucket, which no turn should wait for.
var ErrNeedsProducerID = errors.New("the transactional id needs a new producer id")

// An Init asks for a new life of a transactional id.
type Init struct {
	ID        string
	TimeoutMs int32
	// Current is who asks, if that is a producer that wants a new epoch for
	// itself. NoProducer takes the id from whoever has it.
	Current Producer
	Fresh   int64 // a producer id that was never used, or -1
}

// Init fences the id's producer, aborts what it has open, and answers with its successor.
func (m *Machine) Init(t *statelog.Turn, caller statelog.Caller, req Init) {
	m.serve(t, req.ID, caller, func(t *statelog.Turn) Answer { return m.init(t, req) })
}

func (m *Machine) init(t *statelog.Turn, req Init) Answer {
	x, named := m.byID[req.ID], req.Current != NoProducer
	switch {
	case req.ID == "" || len(req.ID) > maxIDBytes:
		return refusal(kerr.InvalidRequest)
	case req.TimeoutMs <= 0 || req.TimeoutMs > m.config.MaxTimeoutMs:
		return refusal(kerr.InvalidTransactionTimeout)
	case x == nil && !m.roomForID(req.ID):
		return refusal(errLimit)
	case x == nil:
		// Whoever it claims to be has expired, and has nothing left to fence.
		return m.succeed(t, req, Producer{ID: req.Fresh})
	case named && req.Current != x.producer && req.Current != x.previous:
		return refusal(kerr.ProducerFenced)
	case x.state.ending():
		return busy
	case named && req.Current == x.previous:
		return m.catchUp(t, x, req)
	case x.state == ongoing:
		m.fence(t, x, req.Current, Fenced)
		return busy
	case x.producer.Epoch >= lastEpoch:
		return m.succeed(t, req, Producer{ID: req.Fresh})
	}
	return m.succeed(t, req, Producer{x.producer.ID, x.producer.Epoch + 1})
}

// catchUp gives the previous producer the epoch that is already its own.
func (m *Machine) catchUp(t *statelog.Turn, x *transaction, req Init) Answer {
	switch {
	case x.producer.Epoch > lastEpoch:
		return m.succeed(t, req, Producer{ID: req.Fresh})
	case x.state == completeAbort:
		return m.succeed(t, req, x.producer)
	}
	return Answer{Producer: x.producer}
}

func (m *Machine) succeed(t *statelog.Turn, req Init, next Producer) Answer {
	if next.ID < 0 {
		return refusal(ErrNeedsProducerID)
	}
	m.store(t, req.ID, entry{producer: next, previous: req.Current, timeoutMs: req.TimeoutMs, state: empty, began: -1})
	return Answer{Producer: next}
}
