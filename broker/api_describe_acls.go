package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wire"
)

func (h *handlers) describeACLsAPI() wire.API { return wire.Handle(0, 3, h.describeACLs) }

func (h *handlers) describeACLs(_ context.Context, r *wire.Request, req *kmsg.DescribeACLsRequest) (wire.Reply, error) {
	filter := auth.Filter{
		Resource: req.ResourceType, Name: req.ResourceName, Pattern: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
	}
	resp := kmsg.NewPtrDescribeACLsResponse()
	if err := h.authorizeACLs(r, auth.Describe); err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.explain(r, err)
		return wire.Reply{Body: resp}, nil
	}
	var last *kmsg.DescribeACLsResponseResource // the catalog has a resource's ACLs together
	for _, acl := range h.store.Catalog().Access.ACLs {
		if !filter.Matches(acl) {
			continue
		}
		kind, pattern := kmsg.ACLResourceType(acl.Resource), kmsg.ACLResourcePatternType(acl.Pattern)
		if last == nil || last.ResourceType != kind || last.ResourceName != acl.Name || last.ResourcePatternType != pattern {
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{ResourceType: kind, ResourceName: acl.Name, ResourcePatternType: pattern})
			last = &resp.Resources[len(resp.Resources)-1]
		}
		last.ACLs = append(last.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: acl.Principal, Host: acl.Host, Operation: auth.Operation(acl.Operation), PermissionType: kmsg.ACLPermissionType(acl.Permission),
		})
	}
	return wire.Reply{Body: resp}, nil
}
