package auth

import (
	"bytes"
	"context"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"slices"

	"github.com/firnlog/firn/internal/catalog"
)

// Kafka's bounds on the work that a password costs to check.
const (
	minIterations = 4096
	maxIterations = 16384
)

// A scramHash is one of the SCRAM mechanisms.
type scramHash struct {
	name   string
	number int8
	new    func() hash.Hash
}

var hashes = []scramHash{{scram256, 1, sha256.New}, {scram512, 2, sha512.New}}

// ErrMechanism means that a number stands for no SCRAM mechanism.
var ErrMechanism = errors.New("the mechanism is neither " + scram256 + " nor " + scram512)

func hashOf(number int8) (scramHash, error) {
	if i := slices.IndexFunc(hashes, func(h scramHash) bool { return h.number == number }); i >= 0 {
		return hashes[i], nil
	}
	return scramHash{}, ErrMechanism
}

// MechanismName returns the name of a SCRAM mechanism, or "" for an unknown number.
func MechanismName(number int8) string {
	h, _ := hashOf(number)
	return h.name
}

func (h scramHash) mac(key []byte, text string) []byte {
	m := hmac.New(h.new, key)
	m.Write([]byte(text))
	return m.Sum(nil)
}

func (h scramHash) sum(b []byte) []byte {
	d := h.new()
	d.Write(b)
	return d.Sum(nil)
}

func (h scramHash) credential(user string, salted, salt []byte, iterations int32) catalog.Credential {
	return catalog.Credential{
		User: user, Mechanism: h.number, Iterations: iterations, Salt: bytes.Clone(salt),
		StoredKey: h.sum(h.mac(salted, "Client Key")), ServerKey: h.mac(salted, "Server Key"),
	}
}

// derive takes the password as it is typed, as Kafka does, without SASLprep.
func (h scramHash) derive(user, password string, salt []byte, iterations int32) (catalog.Credential, error) {
	salted, err := pbkdf2.Key(h.new, password, salt, int(iterations), h.new().Size())
	return h.credential(user, salted, salt, iterations), err
}

// CheckUser reports why nobody can have a credential of that name and mechanism.
func CheckUser(user string, mechanism int8) error {
	if user == "" || !isText(user) {
		return fmt.Errorf("a user's name must be UTF-8 of 1 to %d bytes", maxNameBytes)
	}
	_, err := hashOf(mechanism)
	return err
}

// NewCredential returns what is kept of a password that a client has salted.
func NewCredential(user string, mechanism int8, salted, salt []byte, iterations int32) (catalog.Credential, error) {
	if err := CheckUser(user, mechanism); err != nil {
		return catalog.Credential{}, err
	}
	switch h, _ := hashOf(mechanism); {
	case iterations < minIterations || iterations > maxIterations:
		return catalog.Credential{}, fmt.Errorf("it has %d iterations; use %d to %d", iterations, minIterations, maxIterations)
	case len(salt) == 0 || len(salt) > maxNameBytes || len(salted) != h.new().Size():
		return catalog.Credential{}, fmt.Errorf("it needs a salt of 1 to %d bytes, and a salted password of %d", maxNameBytes, h.new().Size())
	default:
		return h.credential(user, salted, salt, iterations), nil
	}
}

// decoy returns a credential that no password matches. Its salt is the same on every
// broker and after a restart, and it has the look of a real user's.
func (g *Guard) decoy(user string, h scramHash) catalog.Credential {
	// What Kafka's tools make is a number in base 36.
	const digits = "0123456789abcdefghijklmnopqrstuvwxyz"
	key, model := g.saltKey, catalog.Credential{Iterations: minIterations, Salt: bytes.Repeat([]byte("0"), 25)}
	if load := g.catalog.Load(); load != nil {
		c := (*load)()
		key = c.Secret[:]
		if i := slices.IndexFunc(c.Access.Credentials, func(c catalog.Credential) bool { return c.Mechanism == h.number }); i >= 0 {
			model = c.Access.Credentials[i]
		}
	}
	salt, _ := hkdf.Key(h.new, key, nil, "decoy salt of "+user, min(len(model.Salt), maxNameBytes)) // it fails only on a greater length
	if len(bytes.Trim(model.Salt, digits)) == 0 {
		for i, b := range salt {
			salt[i] = digits[int(b)%len(digits)]
		}
	}
	return catalog.Credential{User: user, Mechanism: h.number, Iterations: model.Iterations, Salt: salt}
}

// credential returns a user's credential, or a decoy.
func (g *Guard) credential(user string, h scramHash) catalog.Credential {
	if g.IsSuperuser(user) {
		c, _ := g.superuser.credential(h, g.decoy(user, h)) // the last one still works
		return c
	}
	for _, c := range g.credentialsOf(user) {
		if c.Mechanism == h.number {
			return c
		}
	}
	return g.decoy(user, h)
}

// knows reports whether a password is that of any of a user's credentials. It does
// the work of each mechanism, whichever the user has.
func (g *Guard) knows(ctx context.Context, user, password string) (known bool) {
	if g.hashing.Acquire(ctx, 1) != nil {
		return false
	}
	defer g.hashing.Release(1)
	for _, h := range hashes {
		want := g.credential(user, h)
		got, err := h.derive(user, password, want.Salt, want.Iterations)
		known = known || err == nil && hmac.Equal(got.StoredKey, want.StoredKey)
	}
	return known
}
