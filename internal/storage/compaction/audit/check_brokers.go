package audit

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/storage/objectstore"
)

// brokers holds each broker record, or why it cannot be read, by key.
type brokers map[string]brokerRecord

type brokerRecord struct {
	*catalog.Broker
	err error
}

func (c *checker) readBrokers(ctx context.Context) brokers {
	all := brokers{}
	for o, err := range c.bucket.List(ctx, catalog.BrokersPrefix) {
		if err != nil {
			all[catalog.BrokersPrefix] = brokerRecord{err: err}
			break
		}
		node, ok := parseNumber(strings.TrimPrefix(o.Key, catalog.BrokersPrefix))
		if !ok {
			all[o.Key] = brokerRecord{err: format.Corruptf("its name is no node id")}
			continue
		}
		b, err := catalog.ReadBroker(ctx, c.bucket, node)
		if err == nil && b.Node != node {
			err = format.Corruptf("it is the record of node %d", b.Node)
		}
		all[o.Key] = brokerRecord{b, err}
	}
	return all
}

func (c *checker) checkBrokers() {
	for key, b := range c.brokers {
		c.judge(key, noPartition, b.err)
	}
}

// stoppedSince reports whether no broker can have run between two readings. One
// that is fenced is being recovered, perhaps by its own next start.
func (b brokers) stoppedSince(before brokers) bool {
	return maps.EqualFunc(before, b, func(x, y brokerRecord) bool {
		return x.err == nil && y.err == nil && x.Incarnation == y.Incarnation && x.Finished() && y.Finished()
	})
}

// checkRecord reports once the record of a node that a manifest or a journal
// shows to have run, and that has none.
func (c *checker) checkRecord(ctx context.Context, node int32) {
	key := catalog.BrokerKey(node)
	if _, listed := c.brokers[key]; listed {
		return
	}
	if _, asked := c.owners.LoadOrStore(key, true); !asked {
		_, err := catalog.ReadBroker(ctx, c.bucket, node)
		c.judge(key, noPartition, err)
	}
}

// rosterOf reads one record again. It is nil if that is missing or damaged, as
// has been reported.
func (c *checker) rosterOf(ctx context.Context, node int32) catalog.Roster {
	b, err := catalog.ReadBroker(ctx, c.bucket, node)
	if err == nil {
		return catalog.Roster{node: b}
	}
	if !errors.Is(err, objectstore.ErrNotFound) && !errors.Is(err, format.ErrCorrupt) {
		c.fail(catalog.BrokerKey(node), "", err)
	}
	return nil
}
