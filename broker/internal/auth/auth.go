// Package auth says who a client is, and what it may do. It knows TLS, SASL and
// Kafka's ACLs, and nothing of the requests that they guard.
//
// It promises that
//   - a login fails in the same way whether or not the user exists;
//   - a change to the users or ACLs in the catalog holds from the next question on;
//   - a denial beats any permission, except a super user's;
//   - no error or log line has a password or a key.
package auth

import (
	"crypto/rand"
	"log/slog"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/firnlog/firn/internal/catalog"
)

const (
	userPrefix = "User:"
	// Anonymous is the principal of whoever has not said who they are.
	Anonymous = userPrefix + "ANONYMOUS"
)

// A Caller is who asks, and from where.
type Caller struct {
	Principal string
	Host      netip.Addr
}

// Config is what a broker's settings say of all its ports.
type Config struct {
	// Enforce turns the ACLs on. Without it, whoever gets in may do everything.
	Enforce bool
	// AllowUnlisted opens a resource that no ACL names.
	AllowUnlisted bool
	SuperUsers    []string // principals

	// Superuser is the one user who is not in the catalog, and exists if it has a password.
	Superuser, SuperuserPassword string
	// FailureDelay is how long a failed login waits for its answer.
	FailureDelay time.Duration
}

// A Guard holds what the ports of a broker share. It is safe for concurrent use.
type Guard struct {
	config    Config
	supers    map[string]bool
	superuser *superuser // nil if it has no password
	saltKey   []byte     // until Attach
	// hashing keeps those who guess passwords from taking every processor.
	hashing *semaphore.Weighted

	logger  *slog.Logger
	denials *rate.Limiter // a client in a loop must not fill the log

	catalog  atomic.Pointer[func() *catalog.Catalog]
	rules    atomic.Pointer[rules]
	indexing sync.Mutex // held while rules are made
}

// NewGuard returns a guard that lets in only the users of the settings, until Attach.
func NewGuard(config Config, logger *slog.Logger) (*Guard, error) {
	g := &Guard{config: config, supers: map[string]bool{}, saltKey: []byte(rand.Text()), hashing: semaphore.NewWeighted(int64(max(runtime.GOMAXPROCS(0)/2, 1)))}
	g.logger, g.denials = logger, rate.NewLimiter(1, 10)
	for _, principal := range config.SuperUsers {
		g.supers[principal] = true
	}
	if config.SuperuserPassword == "" {
		return g, nil
	}
	g.supers[userPrefix+config.Superuser] = true
	g.superuser = &superuser{password: config.SuperuserPassword, derived: map[int8]catalog.Credential{}}
	for _, h := range hashes {
		if _, err := g.superuser.credential(h, g.decoy(config.Superuser, h)); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// Attach says where the users and ACLs are from now on.
func (g *Guard) Attach(load func() *catalog.Catalog) { g.catalog.Store(&load) }

// Attached reports whether the users of the catalog are known yet.
func (g *Guard) Attached() bool { return g.access() != nil }

// Enforcing reports whether the ACLs are on.
func (g *Guard) Enforcing() bool { return g.config.Enforce }

// IsSuperuser reports whether a user's password is in the broker's settings.
func (g *Guard) IsSuperuser(user string) bool {
	return g.superuser != nil && user == g.config.Superuser
}

// access returns nil until Attach.
func (g *Guard) access() *catalog.Access {
	if load := g.catalog.Load(); load != nil {
		return (*load)().Access
	}
	return nil
}

func (g *Guard) credentialsOf(user string) []catalog.Credential {
	if access := g.access(); access != nil {
		return access.CredentialsOf(user)
	}
	return nil
}
