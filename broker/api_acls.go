package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
)

// The ACL APIs answer as a Kafka with no authorizer does. Web consoles learn
// from that answer to leave their ACL pages out.

func (h *handlers) describeACLsAPI() wire.API { return wire.Handle(0, 3, h.describeACLs) }
func (h *handlers) createACLsAPI() wire.API   { return wire.Handle(0, 3, h.createACLs) }
func (h *handlers) deleteACLsAPI() wire.API   { return wire.Handle(0, 3, h.deleteACLs) }

var errNoAuthorizer = refuse(kerr.SecurityDisabled, "the broker has no authorizer, so every client may do everything")

func (h *handlers) describeACLs(_ context.Context, r *wire.Request, _ *kmsg.DescribeACLsRequest) (wire.Reply, error) {
	resp := kmsg.NewPtrDescribeACLsResponse()
	resp.ErrorCode, resp.ErrorMessage = h.explain(r, errNoAuthorizer)
	return wire.Reply{Body: resp}, nil
}

func (h *handlers) createACLs(_ context.Context, r *wire.Request, req *kmsg.CreateACLsRequest) (wire.Reply, error) {
	if err := checkResources(len(req.Creations)); err != nil {
		return wire.Reply{}, err
	}
	resp := kmsg.NewPtrCreateACLsResponse()
	resp.Results = make([]kmsg.CreateACLsResponseResult, len(req.Creations))
	for i := range resp.Results {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = h.explain(r, errNoAuthorizer)
	}
	return wire.Reply{Body: resp}, nil
}

func (h *handlers) deleteACLs(_ context.Context, r *wire.Request, req *kmsg.DeleteACLsRequest) (wire.Reply, error) {
	if err := checkResources(len(req.Filters)); err != nil {
		return wire.Reply{}, err
	}
	resp := kmsg.NewPtrDeleteACLsResponse()
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
	for i := range resp.Results {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = h.explain(r, errNoAuthorizer)
	}
	return wire.Reply{Body: resp}, nil
}
