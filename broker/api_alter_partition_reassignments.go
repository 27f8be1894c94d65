package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/catalog"
)

func (h *handlers) alterPartitionReassignmentsAPI() wire.API {
	return wire.Handle(0, 1, h.alterPartitionReassignments)
}

// alterPartitionReassignments pins each partition to the first of its replicas that
// runs. The length of the list is its replication factor. Unlike Kafka, Firn takes -1
// in a list for a place that it is to fill itself, so that the factor can be set alone.
func (h *handlers) alterPartitionReassignments(ctx context.Context, r *wire.Request, req *kmsg.AlterPartitionAssignmentsRequest) (wire.Reply, error) {
	if err := checkResources(len(req.Topics)); err != nil {
		return wire.Reply{}, err
	}
	ctx, cancel := withTimeout(ctx, req.TimeoutMillis)
	defer cancel()

	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	for _, t := range req.Topics {
		topic, replicas, errs := h.topicByName(t.Topic), map[int32][]int32{}, make([]error, len(t.Partitions))
		for i, p := range t.Partitions {
			if errs[i] = h.checkReassignment(topic, p, req.Version == 0 || req.AllowReplicationFactorChange); errs[i] == nil {
				replicas[p.Partition] = p.Replicas
			}
		}
		var failure error
		if len(replicas) > 0 {
			failure = h.store.SetReplicas(ctx, topic.ID, replicas)
		}
		result := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
		for i, p := range t.Partitions {
			partition := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition}
			partition.ErrorCode, partition.ErrorMessage = h.explain(r, cmp.Or(errs[i], failure))
			result.Partitions = append(result.Partitions, partition)
		}
		resp.Topics = append(resp.Topics, result)
	}
	return wire.Reply{Body: resp}, nil
}

func (h *handlers) checkReassignment(topic topicRef, p kmsg.AlterPartitionAssignmentsRequestTopicPartition, anyFactor bool) error {
	if err := checkPartition(topic, p.Partition); err != nil {
		return err
	}
	view := h.cluster.View()
	moving, leader := h.moving(view, topic.Topic, p.Partition)
	if p.Replicas == nil { // which cancels
		if !moving {
			return refuse(kerr.NoReassignmentInProgress, "partition %d is not moving", p.Partition)
		}
		return nil
	}
	listed := h.cluster.Replicas(view, topic.Topic, p.Partition, leader)
	if err := h.checkReplicas(p.Partition, p.Replicas, append(listed, catalog.NoOwner)); err != nil {
		return err
	}
	if factor := topic.Factor(p.Partition); !anyFactor && len(p.Replicas) != factor && len(p.Replicas) != len(listed) {
		return refuse(kerr.InvalidReplicationFactor, "partition %d has the replication factor %d, and the request allows no change", p.Partition, factor)
	}
	return nil
}
