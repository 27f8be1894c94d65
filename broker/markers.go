package broker

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/tiering"
)

// parallelMarkers is how many partitions of one transaction are synced at once.
const parallelMarkers = 64

// A markerSender is the only way from a coordinator to its partitions. It makes
// one attempt, and returns an error for each partition where the marker is not
// known to be durable. Nothing that it began may write after it has returned.
type markerSender func(context.Context, record.Marker, []txn.Partition) []error

// needless reports whether a marker's error shows that nothing is left for it to
// end: the topic is gone, or the producer has gone on there in a later epoch.
func needless(err error) bool {
	return errors.Is(err, catalog.ErrUnknownTopic) || errors.Is(err, tiering.ErrUnknownPartition) || errors.Is(err, tiering.ErrProducerFenced)
}

// markerWriter puts markers into this broker's partitions.
type markerWriter struct {
	store  *tiering.Store
	groups *coordinator
}

func (w markerWriter) send(ctx context.Context, marker record.Marker, partitions []txn.Partition) []error {
	ctx, cancel := context.WithTimeout(ctx, maxTimeout)
	defer cancel()
	errs := make([]error, len(partitions))
	var writes errgroup.Group
	writes.SetLimit(parallelMarkers)
	for i, p := range partitions {
		writes.Go(func() error {
			errs[i] = w.write(ctx, marker, p)
			return nil
		})
	}
	_ = writes.Wait() // each has its own error
	return errs
}

func (w markerWriter) write(ctx context.Context, marker record.Marker, p txn.Partition) error {
	topic := w.store.Catalog().Topic(p.Topic)
	if topic == nil {
		return catalog.ErrUnknownTopic
	}
	l, err := w.store.Log(topic.ID, p.Number)
	switch {
	case err != nil:
		return err
	case topic.Name == transactionsTopic:
		return refuse(kerr.InvalidTopicException, "%s is never part of a transaction", topic.Name)
	case topic.Name == offsetsTopic:
		return w.writeOffsets(ctx, marker, p.Number)
	}
	appended, err := l.AppendOwn(ctx, marker.Batch(clock.Now()))
	if err != nil {
		return err
	}
	return appended.Wait(ctx)
}

// writeOffsets goes through the partition's machine, which is its only writer.
func (w markerWriter) writeOffsets(ctx context.Context, marker record.Marker, number int32) error {
	if _, err := w.groups.Host(ctx, ""); err != nil {
		return err
	}
	return w.groups.Hosts()[number].Do(ctx, func(s *shard, t *statelog.Turn) {
		s.step(t, func(m *group.Machine, t *statelog.Turn) { m.Mark(t, marker) })
	})
}
