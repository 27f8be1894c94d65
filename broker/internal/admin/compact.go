package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/cluster"
	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/storage/compaction"
	"github.com/firnlog/firn/internal/uid"
)

const (
	// parallelPartitions is how many partitions of one request are worked on at once.
	parallelPartitions = 4
	// maxQueuedEvents is how far the work may run ahead of a slow reader before
	// its progress goes unreported.
	maxQueuedEvents = 256
)

// compact streams the compaction of every partition of a topic. A client that
// leaves, or stops reading, ends the work.
func (b *Backend) compact(w http.ResponseWriter, r *http.Request) {
	if err := callerOf(r).check(auth.Alter, auth.Topic(r.PathValue("topic"))); err != nil {
		fail(w, statusOf(err), err.Error())
		return
	}
	topic := b.store.Catalog().Topic(r.PathValue("topic"))
	if topic == nil {
		fail(w, http.StatusNotFound, fmt.Sprintf("there is no topic %q", r.PathValue("topic")))
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()

	events := make(chan adminapi.CompactEvent, maxQueuedEvents)
	go func() {
		defer close(events)
		var partitions errgroup.Group
		partitions.SetLimit(parallelPartitions)
		for partition := range topic.Partitions {
			partitions.Go(func() error {
				events <- b.compactPartition(ctx, topic.ID, partition, events)
				return nil
			})
		}
		_ = partitions.Wait()
		events <- adminapi.CompactEvent{Finished: true}
	}()

	w.Header().Set("Content-Type", "application/x-ndjson")
	control, encoder := http.NewResponseController(w), json.NewEncoder(w)
	err := errors.Join(control.Flush(), control.SetWriteDeadline(time.Time{}))
	for event := range events {
		if err == nil {
			_ = control.SetWriteDeadline(time.Now().Add(stallTime))
			err = errors.Join(encoder.Encode(event), control.Flush())
			_ = control.SetWriteDeadline(time.Time{}) // the next event may be long in coming
		}
		if err != nil {
			cancel()
		}
	}
}

const compactMethod cluster.Method[compacting, adminapi.CompactEvent] = "compact"

type compacting struct {
	Topic     uid.ID
	Partition int32
}

// compactPartition returns the partition's last event. Another broker's has no others.
func (b *Backend) compactPartition(ctx context.Context, topic uid.ID, partition int32, progress chan<- adminapi.CompactEvent) adminapi.CompactEvent {
	leader := b.cluster.Leader(b.cluster.View(), topic, partition)
	if leader == cluster.NoLeader || leader.Node == b.cluster.Node() {
		return b.compactHere(ctx, topic, partition, progress)
	}
	event, err := compactMethod.Ask(ctx, b.cluster, leader.Node, compacting{topic, partition})
	if err != nil {
		return adminapi.CompactEvent{Partition: &partition, Error: err.Error()}
	}
	return event
}

func (b *Backend) compactHere(ctx context.Context, topic uid.ID, partition int32, progress chan<- adminapi.CompactEvent) adminapi.CompactEvent {
	var result compaction.Result
	l, err := b.store.Log(topic, partition)
	if err == nil && ctx.Err() == nil {
		result, err = b.compactor.Compact(ctx, l, func(p compaction.Progress) {
			select {
			case progress <- adminapi.CompactEvent{Partition: &partition, Progress: &erasure.Progress{Stage: p.Stage, Done: p.Done, Total: p.Total}}:
			default:
			}
		})
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return adminapi.CompactEvent{Partition: &partition, Error: err.Error()}
	}
	return adminapi.CompactEvent{Partition: &partition, Result: &adminapi.CompactResult{
		SegmentsRead: result.SegmentsRead, SegmentsWritten: result.SegmentsWritten, RecordsRemoved: result.RecordsRemoved,
		BytesBefore: result.BytesBefore, BytesAfter: result.BytesAfter, CleanOffset: result.CleanOffset,
	}}
}
