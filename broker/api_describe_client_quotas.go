package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wire"
)

// There are no quotas, but kafka-configs asks for a user's before it describes one.
func (h *handlers) describeClientQuotasAPI() wire.API {
	return wire.Handle(0, 1, h.describeClientQuotas)
}

func (h *handlers) describeClientQuotas(_ context.Context, r *wire.Request, _ *kmsg.DescribeClientQuotasRequest) (wire.Reply, error) {
	resp := kmsg.NewPtrDescribeClientQuotasResponse()
	if resp.ErrorCode, resp.ErrorMessage = h.explain(r, h.authorize(r, auth.DescribeConfigs, auth.Cluster)); resp.ErrorCode == 0 {
		resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // null goes with an error
	}
	return wire.Reply{Body: resp}, nil
}
