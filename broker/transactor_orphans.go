package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/tiering"
)

// A disk that is given up may take a coordinator's latest records with it, while
// the bucket keeps those of its transactions. No marker would ever end these
// orphans, so each start looks for them. A search is safe at any time, and gives
// up nothing while any coordinator cannot be asked.

var errMarkersPending = errors.New("a transactional id still waits for its last markers")

// openTransaction is one as its partition knows it.
type openTransaction struct {
	log *tiering.Log
	tiering.ProducerState
}

func (o openTransaction) partition() txn.Partition {
	return txn.Partition{Topic: o.log.Topic().Name, Number: o.log.Partition()}
}

func (o openTransaction) stillOpen() bool {
	return slices.ContainsFunc(o.log.Producers(), func(p tiering.ProducerState) bool {
		return p.ID == o.ID && p.TransactionStart == o.TransactionStart
	})
}

// takeOverPatience bounds how long a start waits for the first search.
const takeOverPatience = 30 * time.Second

// afterTakeOver aborts every transaction that is open and undecided, and must come
// before any client. The lost disk may have had its abort marker, and its
// producer's next commit would then adopt it.
func (c *transactor) afterTakeOver(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, takeOverPatience)
	defer cancel()
	var backoff task.Backoff
	for {
		if err := c.abortOrphans(ctx, true); err == nil || backoff.Wait(ctx) != nil {
			return err
		}
	}
}

// abortOrphans must be run again until it has settled all that it found.
func (c *transactor) abortOrphans(ctx context.Context, markersLost bool) error {
	// In this order, so that whoever began one of these is in the list.
	open, failure := openTransactions(c.store)
	if len(open) == 0 {
		return failure
	}
	all, err := c.list(ctx)
	if err != nil {
		return err
	}
	ids := make(map[int64]string, len(all))
	for _, s := range all {
		ids[s.ProducerID] = s.ID
	}
	for _, o := range open {
		if id, known := ids[o.ID]; known {
			failure = cmp.Or(failure, c.reclaim(ctx, id, o, markersLost))
		} else {
			failure = cmp.Or(failure, c.abortUnknown(ctx, o))
		}
	}
	return failure
}

// openTransactions returns an error too while any partition has yet to open.
func openTransactions(store *tiering.Store) (open []openTransaction, failure error) {
	for _, topic := range store.Catalog().All() {
		for number := range topic.Partitions {
			l, err := store.Log(topic.ID, number)
			if err != nil {
				if errors.Is(err, tiering.ErrUnavailable) {
					failure = err
				}
				continue
			}
			for _, p := range l.Producers() {
				if p.TransactionStart >= 0 {
					open = append(open, openTransaction{l, p})
				}
			}
		}
	}
	return open, failure
}

// reclaim leaves the matter to the coordinator, since the producer may be alive.
func (c *transactor) reclaim(ctx context.Context, id string, o openTransaction, markersLost bool) (pending error) {
	err := c.do(ctx, id, func(m *txn.Machine, t *statelog.Turn) {
		// Inside the turn, or a transaction that has just completed would look forgotten.
		if o.stillOpen() && !m.Reclaim(t, id, txn.Producer{ID: o.ID, Epoch: o.Epoch}, o.partition(), markersLost) {
			pending = errMarkersPending
		}
	})
	return cmp.Or(err, pending)
}

// abortUnknown ends the transaction of a producer that can never begin another.
func (c *transactor) abortUnknown(ctx context.Context, o openTransaction) error {
	if !o.stillOpen() {
		return nil
	}
	marker := record.Marker{ProducerID: o.ID, ProducerEpoch: o.Epoch, CoordinatorEpoch: max(o.CoordinatorEpoch, 0)}
	switch err := c.send(ctx, marker, []txn.Partition{o.partition()})[0]; {
	case needless(err):
	case err != nil:
		return err
	default:
		c.reporter.orphaned(o)
	}
	return nil
}
