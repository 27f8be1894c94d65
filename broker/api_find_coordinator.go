package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
)

// Version 6 would promise share groups.
func (h *handlers) findCoordinatorAPI() wire.API { return wire.Handle(0, 5, h.findCoordinator) }

const (
	groupCoordinator, transactionCoordinator = 0, 1

	firstFindWithBatch = 4
)

func (h *handlers) findCoordinator(ctx context.Context, r *wire.Request, req *kmsg.FindCoordinatorRequest) (wire.Reply, error) {
	if err := checkGroups(len(req.CoordinatorKeys)); err != nil {
		return wire.Reply{}, err
	}
	// One broker coordinates every key, so all get one answer.
	found := kmsg.FindCoordinatorResponseCoordinator{NodeID: h.settings.NodeID, Host: h.self.host, Port: h.self.port}
	if err := h.prepareCoordinator(ctx, req.CoordinatorType); err != nil {
		found = kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1}
		found.ErrorCode, found.ErrorMessage = h.explain(r, err)
	}

	resp := kmsg.NewPtrFindCoordinatorResponse()
	if req.Version < firstFindWithBatch {
		resp.NodeID, resp.Host, resp.Port = found.NodeID, found.Host, found.Port
		resp.ErrorCode, resp.ErrorMessage = found.ErrorCode, found.ErrorMessage
	}
	for _, key := range req.CoordinatorKeys {
		found.Key = key
		resp.Coordinators = append(resp.Coordinators, found)
	}
	return wire.Reply{Body: resp}, nil
}

func (h *handlers) prepareCoordinator(ctx context.Context, kind int8) (err error) {
	switch kind {
	case groupCoordinator:
		_, err = h.groups.Host(ctx, "")
	case transactionCoordinator:
		_, err = h.transactions.Host(ctx, "")
	default:
		return refuse(kerr.InvalidRequest, "the key type is %d; use 0 for a group or 1 for a transaction", kind)
	}
	if err != nil {
		h.warn("cannot start a coordinator", "error", err)
	}
	return err
}
