package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) describeClusterAPI() wire.API { return wire.Handle(0, 2, h.describeCluster) }

// The kinds of port that a client may believe it has reached.
const brokerEndpoint, controllerEndpoint = 1, 2

func (h *handlers) describeCluster(_ context.Context, r *wire.Request, req *kmsg.DescribeClusterRequest) (wire.Reply, error) {
	resp := kmsg.NewPtrDescribeClusterResponse()
	if err := checkEndpoint(req.EndpointType); err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.explain(r, err)
		return wire.Reply{Body: resp}, nil
	}

	view := h.view(r)
	resp.ControllerID = view.Controller()
	for _, m := range view.Brokers() {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: m.Node, Host: m.Host, Port: m.Port, Rack: rackOf(m)})
	}
	resp.ClusterID = h.store.Catalog().ClusterID.String()
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = h.operations(r, auth.Cluster)
	}
	return wire.Reply{Body: resp}, nil
}

func checkEndpoint(kind int8) error {
	switch kind {
	case brokerEndpoint:
		return nil
	case controllerEndpoint:
		return refuse(kerr.MismatchedEndpointType, "this is a broker, and Firn has no controller port; use --bootstrap-server")
	}
	return refuse(kerr.UnsupportedEndpointType, "the endpoint type %d is unknown", kind)
}
