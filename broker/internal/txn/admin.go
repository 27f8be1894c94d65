package txn

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/statelog"
)

// A Summary is what a list says of an id.
type Summary struct {
	ID         string
	ProducerID int64
	State      State
	Began      int64 // of its latest transaction, or -1
}

// List returns every id, in no order.
func (m *Machine) List() []Summary {
	list := make([]Summary, 0, len(m.agenda))
	for _, x := range m.agenda {
		list = append(list, Summary{x.id, x.producer.ID, x.state, x.began})
	}
	return list
}

// Describe returns an id and its latest transaction. That may be shown once the
// record at restsOn is durable.
func (m *Machine) Describe(id string) (d kmsg.DescribeTransactionsResponseTransactionState, restsOn int64) {
	d.TransactionalID = id
	x := m.byID[id]
	switch {
	case id == "":
		d.ErrorCode = kerr.InvalidRequest.Code
		return d, statelog.Everything
	case x == nil:
		d.ErrorCode = kerr.TransactionalIDNotFound.Code
		return d, statelog.Everything
	}
	d.State, d.TimeoutMillis, d.StartTimestamp = x.state.String(), x.timeoutMs, x.began
	d.ProducerID, d.ProducerEpoch = x.producer.ID, x.producer.Epoch
	for _, t := range x.topics() {
		d.Topics = append(d.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic(t))
	}
	return d, x.offset
}
