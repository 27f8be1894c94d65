package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"slices"
	"strings"
	"time"
)

const plain, scram256, scram512 = "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"

// Mechanisms are those that are served.
var Mechanisms = []string{plain, scram256, scram512}

var (
	// ErrPassword does not say which of the two is wrong. Nor does it quote the user,
	// whose name may be a password typed in the wrong place.
	ErrPassword = errors.New("the user or the password is wrong")

	errToken         = errors.New("the SASL token is malformed")
	errImpersonation = errors.New("the authorization id differs from the user")
)

// SASL is how a port asks for passwords.
type SASL struct {
	Mechanisms []string
	// Passwords has the users that only PLAIN knows, and only on this port.
	Passwords map[string]string
	// MaxSession, if positive, is how long a login lasts.
	MaxSession time.Duration
}

// An Exchange takes a client's next token, and returns the answer. It is complete
// once there is a principal, and is not used again after that, or after an error.
type Exchange func(ctx context.Context, token []byte) (answer []byte, principal string, err error)

// Begin returns nil if the door does not offer the mechanism.
func (d *Door) Begin(mechanism string) Exchange {
	if !slices.Contains(d.SASL.Mechanisms, mechanism) {
		return nil
	}
	for _, h := range hashes {
		if h.name == mechanism {
			return (&scramExchange{guard: d.guard, hash: h}).step
		}
	}
	return d.plain
}

func (d *Door) plain(ctx context.Context, token []byte) ([]byte, string, error) {
	switch fields := strings.SplitN(string(token), "\x00", 4); {
	case len(fields) != 3:
		return nil, "", errToken
	case fields[0] != "" && fields[0] != fields[1]:
		return nil, "", errImpersonation
	default:
		principal, err := d.CheckPassword(ctx, fields[1], fields[2])
		return nil, principal, err
	}
}

// CheckPassword returns the principal of a user whose password is right.
func (d *Door) CheckPassword(ctx context.Context, user, password string) (string, error) {
	var right bool
	if listed, ok := d.SASL.Passwords[user]; ok {
		want, got := sha256.Sum256([]byte(listed)), sha256.Sum256([]byte(password))
		right = subtle.ConstantTimeCompare(want[:], got[:]) == 1
	}
	// A listed user who fails goes this way too, and so takes as long as any other.
	if password == "" || !right && !d.guard.knows(ctx, user, password) {
		return "", ErrPassword
	}
	return userPrefix + user, nil
}

// Delay holds back the answer to a failed login, which slows those who guess.
func (d *Door) Delay(ctx context.Context) {
	select {
	case <-time.After(d.guard.config.FailureDelay):
	case <-ctx.Done():
	}
}
