package txn

import (
	"cmp"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/broker/internal/statelog"
)

// A producer that begins its next transaction at once finds the markers of its
// last still on their way. Told so, it would back off for much longer than they
// take. So its request waits, and is served in the turn that completes the last
// transaction, where the two records share a sync.

const (
	// usualPatienceMs is far more than markers take, and less than any client waits.
	usualPatienceMs = 500
	// maxWaiting bounds the requests that wait for one id.
	maxWaiting = 8
)

// An Answer is the reply to Init or Add.
type Answer struct {
	Producer Producer
	Err      error
}

func refusal(err error) Answer { return Answer{NoProducer, err} }

var busy = refusal(kerr.ConcurrentTransactions)

type waiter struct {
	caller   statelog.Caller
	deadline int64
	try      func(*statelog.Turn) Answer
}

// serve answers with what try returns, as soon as that is not busy.
func (m *Machine) serve(t *statelog.Turn, id string, caller statelog.Caller, try func(*statelog.Turn) Answer) {
	m.attempt(t, id, waiter{caller, t.Now + cmp.Or(m.config.PatienceMs, usualPatienceMs), try})
}

func (m *Machine) attempt(t *statelog.Turn, id string, w waiter) {
	answer := w.try(t)
	if x := m.byID[id]; errors.Is(answer.Err, busy.Err) && len(x.waiting) < maxWaiting {
		x.waiting = append(x.waiting, w)
		m.schedule(x)
		return
	}
	t.Reply(w.caller, answer)
}

// resume tries the requests that wait again, in the order they came.
func (m *Machine) resume(t *statelog.Turn, x *transaction) {
	waiting := x.waiting
	x.waiting = nil
	for _, w := range waiting {
		m.attempt(t, x.id, w)
	}
}

// sendAway gives up on the request that has waited longest.
func (m *Machine) sendAway(t *statelog.Turn, x *transaction) {
	t.Reply(x.waiting[0].caller, busy)
	x.waiting = x.waiting[1:]
	m.schedule(x)
}
