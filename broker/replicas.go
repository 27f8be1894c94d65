package broker

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/broker/internal/cluster"
	"github.com/firnlog/firn/internal/catalog"
)

// checkReplicas refuses a list that does not name distinct brokers. Besides those
// that run, it may have any that are in allowed.
func (h *handlers) checkReplicas(partition int32, replicas, allowed []int32) error {
	if len(replicas) == 0 || len(replicas) > math.MaxInt16 {
		return refuse(kerr.InvalidReplicaAssignment, "partition %d is given %d replicas; give it 1 to %d", partition, len(replicas), math.MaxInt16)
	}
	view := h.cluster.View()
	for node, repeated := range distinct(replicas, func(node int32) int32 { return node }) {
		if view.Member(node) == nil && !slices.Contains(allowed, node) {
			return refuse(kerr.InvalidReplicaAssignment, "partition %d is given to broker %d, which is not running", partition, node)
		}
		if repeated && node != catalog.NoOwner {
			return refuse(kerr.InvalidReplicaAssignment, "partition %d is given to broker %d more than once", partition, node)
		}
	}
	return nil
}

// checkNewReplicas is checkReplicas for a partition that does not exist yet.
func (h *handlers) checkNewReplicas(partition int32, replicas []int32, factor int) error {
	if err := h.checkReplicas(partition, replicas, nil); err != nil || len(replicas) == factor {
		return err
	}
	return refuse(kerr.InvalidReplicaAssignment, "partition %d is given %d replicas, and the others have %d", partition, len(replicas), factor)
}

// moving reports whether a partition is on its way to a broker that runs, and its leader.
func (h *handlers) moving(view cluster.View, t *catalog.Topic, partition int32) (bool, cluster.Leader) {
	leader, owner := h.cluster.Leader(view, t.ID, partition), h.cluster.Owner(t, partition)
	return !h.cluster.Alone() && leader.Node != owner && view.Member(owner) != nil, leader
}

// checkPartition refuses a partition that does not exist.
func checkPartition(topic topicRef, number int32) error {
	if topic.err == nil && (number < 0 || number >= topic.Partitions) {
		return refuse(kerr.UnknownTopicOrPartition, "%s has no partition %d", topic.Name, number)
	}
	return topic.err
}
