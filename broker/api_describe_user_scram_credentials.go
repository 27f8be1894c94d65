package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/catalog"
)

func (h *handlers) describeUserSCRAMCredentialsAPI() wire.API {
	return wire.Handle(0, 0, h.describeUserSCRAMCredentials)
}

var errRepeatedUser = refuse(kerr.DuplicateResource, "the request names this user more than once")

// describeUserSCRAMCredentials knows the users of the catalog, and not those of the settings.
func (h *handlers) describeUserSCRAMCredentials(_ context.Context, r *wire.Request, req *kmsg.DescribeUserSCRAMCredentialsRequest) (wire.Reply, error) {
	if err := checkNamed(len(req.Users), "users"); err != nil {
		return wire.Reply{}, err
	}
	resp, access := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse(), h.store.Catalog().Access
	denied := h.authorize(r, auth.Describe, auth.Cluster)
	resp.ErrorCode, resp.ErrorMessage = h.explain(r, denied)
	if len(req.Users) == 0 && denied == nil {
		for c := range distinct(access.Credentials, func(c catalog.Credential) string { return c.User }) {
			req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: c.User})
		}
	}
	for user, repeated := range distinct(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name }) {
		result, err := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user.Name}, denied
		switch credentials := access.CredentialsOf(user.Name); {
		case err != nil:
		case repeated:
			err = errRepeatedUser
		case len(credentials) == 0:
			err = refuse(kerr.ResourceNotFound, "the user has no credential")
		default:
			for _, c := range credentials {
				result.CredentialInfos = append(result.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: c.Mechanism, Iterations: c.Iterations})
			}
		}
		result.ErrorCode, result.ErrorMessage = h.explain(r, err)
		resp.Results = append(resp.Results, result)
	}
	return wire.Reply{Body: resp}, nil
}
