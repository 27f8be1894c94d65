package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
)

// kafka-topics --describe and web consoles ask this beside every topic.
func (h *handlers) listPartitionReassignmentsAPI() wire.API {
	return wire.Handle(0, 0, h.listPartitionReassignments)
}

// listPartitionReassignments lists nothing: with one broker, no partition is ever moving.
func (h *handlers) listPartitionReassignments(context.Context, *wire.Request, *kmsg.ListPartitionReassignmentsRequest) (wire.Reply, error) {
	return wire.Reply{Body: kmsg.NewPtrListPartitionReassignmentsResponse()}, nil
}
