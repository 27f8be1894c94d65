package broker

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/record"
)

// Version 2 would promise the newer transaction protocol.
func (h *handlers) writeTxnMarkersAPI() wire.API { return wire.Handle(0, 1, h.writeTxnMarkers) }

// writeTxnMarkers is how an operator ends a transaction that no coordinator knows of.
func (h *handlers) writeTxnMarkers(ctx context.Context, r *wire.Request, req *kmsg.WriteTxnMarkersRequest) (wire.Reply, error) {
	n := len(req.Markers)
	for _, m := range req.Markers {
		for _, t := range m.Topics {
			n += len(t.Partitions)
		}
	}
	if err := checkNamed(n, "markers and partitions"); err != nil {
		return wire.Reply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, minTimeout)
	defer cancel()

	var denied error
	if !h.may(r, auth.ClusterAction, auth.Cluster) {
		denied = h.authorize(r, auth.Alter, auth.Cluster)
	}
	resp := &kmsg.WriteTxnMarkersResponse{}
	for _, m := range req.Markers {
		errs, result := h.writeMarker(ctx, m, denied), kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		for _, t := range m.Topics {
			topic := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic}
			for i, number := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: number, ErrorCode: h.code(r, errs[i])})
			}
			result.Topics, errs = append(result.Topics, topic), errs[len(t.Partitions):]
		}
		resp.Markers = append(resp.Markers, result)
	}
	return wire.Reply{Body: resp}, nil
}

// writeMarker returns an error for each partition, in the order of the request.
func (h *handlers) writeMarker(ctx context.Context, m kmsg.WriteTxnMarkersRequestMarker, denied error) []error {
	var partitions []txn.Partition
	for _, t := range m.Topics {
		for _, number := range t.Partitions {
			partitions = append(partitions, txn.Partition{Topic: t.Topic, Number: number})
		}
	}
	if denied != nil {
		return slices.Repeat([]error{denied}, len(partitions))
	}
	if m.ProducerID < 0 || m.ProducerEpoch < 0 {
		return slices.Repeat([]error{kerr.InvalidRequest}, len(partitions))
	}
	// It would fence the real coordinator, whose markers could then end nothing.
	if m.CoordinatorEpoch > h.coordinatorEpoch() {
		return slices.Repeat([]error{kerr.TransactionCoordinatorFenced}, len(partitions))
	}
	marker := record.Marker{ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, Commit: m.Committed, CoordinatorEpoch: m.CoordinatorEpoch}
	return h.transactions.send(ctx, marker, partitions)
}

// coordinatorEpoch returns the highest that a coordinator of transactions has.
func (h *handlers) coordinatorEpoch() (epoch int32) {
	topic, view := h.topicByName(transactionsTopic), h.cluster.View()
	for partition := int32(0); topic.err == nil && partition < topic.Partitions; partition++ {
		epoch = max(epoch, h.cluster.Leader(view, topic.ID, partition).Epoch)
	}
	return epoch
}
