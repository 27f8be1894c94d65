package broker

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/cluster"
	"github.com/firnlog/firn/broker/internal/wire"
)

// kafka-topics --describe and web consoles ask this beside every topic.
func (h *handlers) listPartitionReassignmentsAPI() wire.API {
	return wire.Handle(0, 0, h.listPartitionReassignments)
}

// listPartitionReassignments lists the partitions that are moving, whoever asked for it.
func (h *handlers) listPartitionReassignments(_ context.Context, r *wire.Request, req *kmsg.ListPartitionReassignmentsRequest) (wire.Reply, error) {
	resp, view := kmsg.NewPtrListPartitionReassignmentsResponse(), h.cluster.View()
	if err := h.authorize(r, auth.Describe, auth.Cluster); err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.explain(r, err)
		for _, t := range req.Topics {
			topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: p})
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return wire.Reply{Body: resp}, nil
	}
	asked := make(map[topicPartition]bool)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			asked[topicPartition{t.Topic, p}] = true
		}
	}
	for _, t := range h.store.Catalog().All() {
		topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}
		for p := range t.Partitions {
			if req.Topics != nil && !asked[topicPartition{t.Name, p}] {
				continue
			}
			moving, leader := h.moving(view, t, p)
			if !moving {
				continue
			}
			entry := kmsg.ListPartitionReassignmentsResponseTopicPartition{
				Partition: p, Replicas: h.cluster.Replicas(view, t, p, cluster.NoLeader), AddingReplicas: []int32{h.cluster.Owner(t, p)},
			}
			if leader != cluster.NoLeader && !slices.Contains(entry.Replicas, leader.Node) {
				entry.Replicas, entry.RemovingReplicas = append(entry.Replicas, leader.Node), []int32{leader.Node}
			}
			topic.Partitions = append(topic.Partitions, entry)
		}
		if topic.Partitions != nil {
			resp.Topics = append(resp.Topics, topic)
		}
	}
	return wire.Reply{Body: resp}, nil
}
