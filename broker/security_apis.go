package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/catalog"
)

// securityAPIs lists what logs clients in, and manages users and ACLs.
func (h *handlers) securityAPIs() []wire.API {
	return []wire.API{
		h.saslHandshakeAPI(),
		h.saslAuthenticateAPI(),
		h.describeACLsAPI(),
		h.createACLsAPI(),
		h.deleteACLsAPI(),
		h.describeUserSCRAMCredentialsAPI(),
		h.alterUserSCRAMCredentialsAPI(),
		h.describeClientQuotasAPI(),
	}
}

// Web consoles learn from this error to leave their ACL pages out.
var errNoAuthorizer = refuse(kerr.SecurityDisabled, "the broker has no authorizer, so every client may do everything; set authorizer.class.name")

// authorizeACLs is for a request that reads or changes ACLs.
func (h *handlers) authorizeACLs(r *wire.Request, op auth.Operation) error {
	if !h.guard.Enforcing() {
		return errNoAuthorizer
	}
	return h.authorize(r, op, auth.Cluster)
}

// editAccess returns once the edit holds on every broker that is well.
func (h *handlers) editAccess(ctx context.Context, edit func(*catalog.Access)) error {
	ctx, cancel := withTimeout(ctx, alterMillis)
	defer cancel()
	return h.store.EditAccess(ctx, edit)
}

// invalid gives an error about what a request holds its code.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return refuse(kerr.InvalidRequest, "%v", err)
}

// audit logs who has changed users or ACLs, if the change was made.
func (h *handlers) audit(r *wire.Request, what string, failure error, args ...any) {
	if c := stateOf(r).caller; failure == nil {
		h.logger.Info(what, append(args, "principal", c.Principal, "host", c.Host)...)
	}
}
