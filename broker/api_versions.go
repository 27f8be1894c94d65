package broker

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
)

// withAPIVersions adds the API that advertises the others, and so nothing is
// advertised that has no handler. It names no feature: without
// transaction.version, clients keep to the classic transaction protocol.
func withAPIVersions(apis ...wire.API) []wire.API {
	var served advertised
	self := wire.Handle(0, 4, served.apiVersions)
	self.Fallback = func(r *wire.Request) kmsg.Response {
		// Version 0 is the one that every client can read.
		return refuseAPIVersions(r, kerr.UnsupportedVersion, rangeOf(self))
	}

	apis = append(apis, self)
	slices.SortFunc(apis, func(a, b wire.API) int { return cmp.Compare(a.Key, b.Key) })
	for _, api := range apis {
		served.ranges = append(served.ranges, rangeOf(api))
	}
	return apis
}

type advertised struct {
	ranges []kmsg.ApiVersionsResponseApiKey
}

var softwarePattern = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (a *advertised) apiVersions(_ context.Context, r *wire.Request, req *kmsg.ApiVersionsRequest) (wire.Reply, error) {
	if req.Version >= 3 {
		if !softwarePattern.MatchString(req.ClientSoftwareName) || !softwarePattern.MatchString(req.ClientSoftwareVersion) {
			return wire.Reply{Body: refuseAPIVersions(r, kerr.InvalidRequest)}, nil
		}
		r.Peer.Software = fmt.Sprintf("%.64s %.64s", req.ClientSoftwareName, req.ClientSoftwareVersion)
	}
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ApiKeys = a.ranges
	return wire.Reply{Body: resp}, nil
}

func refuseAPIVersions(r *wire.Request, code *kerr.Error, ranges ...kmsg.ApiVersionsResponseApiKey) kmsg.Response {
	r.Failed(code.Code)
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode, resp.ApiKeys = code.Code, ranges
	return resp
}

func rangeOf(api wire.API) kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: api.Key.Int16(), MinVersion: api.Min, MaxVersion: api.Max}
}
