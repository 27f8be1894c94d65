package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) deleteGroupsAPI() wire.API { return wire.Handle(0, 3, h.deleteGroups) }

func (h *handlers) deleteGroups(ctx context.Context, r *wire.Request, req *kmsg.DeleteGroupsRequest) (wire.Reply, error) {
	if err := checkGroups(len(req.Groups)); err != nil {
		return wire.Reply{}, err
	}
	ids := distinctIDs(req.Groups)
	verdicts := make([]int16, len(ids))
	errs := h.inGroups(ctx, r, auth.Delete, ids, func(m *group.Machine, t *statelog.Turn, i int) { verdicts[i] = m.Delete(t, ids[i]) })

	resp := kmsg.NewPtrDeleteGroupsResponse()
	for i, err := range errs {
		if err == nil {
			err = kerr.ErrorForCode(verdicts[i])
		}
		result := kmsg.DeleteGroupsResponseGroup{Group: ids[i]}
		result.ErrorCode, result.ErrorMessage = h.explain(r, err)
		resp.Groups = append(resp.Groups, result)
	}
	return wire.Reply{Body: resp}, nil
}
