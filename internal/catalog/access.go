package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/firnlog/firn/internal/format"
)

// The catalog is written whole, so these keep it small.
const (
	MaxUsers = 10_000
	MaxACLs  = 50_000
	// MaxAccessBytes bounds the names, hosts and salts of all users and ACLs.
	MaxAccessBytes = 4 << 20
)

// ErrAccessLimit means that an edit would make too many users or ACLs.
var ErrAccessLimit = errors.New("too many users or ACLs")

// Access says who may log in, and who may do what. It is immutable once it is in
// a catalog.
type Access struct {
	// Credentials are by user, and then by mechanism.
	Credentials []Credential `json:"credentials,omitempty"`
	ACLs        []ACL        `json:"acls,omitempty"`
}

// A Credential proves a user's password by one SCRAM mechanism, and does not reveal it.
type Credential struct {
	User       string `json:"user"`
	Mechanism  int8   `json:"mechanism"` // numbered as in Kafka's protocol
	Iterations int32  `json:"iterations"`
	Salt       []byte `json:"salt"`
	StoredKey  []byte `json:"stored_key"`
	ServerKey  []byte `json:"server_key"`
}

// An ACL allows or denies one operation. Its numbers are those of Kafka's protocol.
type ACL struct {
	Resource   int8   `json:"resource"`
	Name       string `json:"name"`
	Pattern    int8   `json:"pattern"`
	Principal  string `json:"principal"`
	Host       string `json:"host"`
	Operation  int8   `json:"operation"`
	Permission int8   `json:"permission"`
}

func compareCredentials(a, b Credential) int {
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Mechanism, b.Mechanism))
}

func compareACLs(a, b ACL) int {
	return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern),
		cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
}

// CredentialsOf returns a user's credentials. The caller must not change them.
func (a *Access) CredentialsOf(user string) []Credential {
	first, _ := slices.BinarySearchFunc(a.Credentials, user, func(c Credential, user string) int { return cmp.Compare(c.User, user) })
	end := first
	for end < len(a.Credentials) && a.Credentials[end].User == user {
		end++
	}
	return a.Credentials[first:end]
}

// EditAccess lets edit change a copy of the users and ACLs, in any order. Of two
// credentials of one user and mechanism, the later stays.
func (c *Catalog) EditAccess(edit func(*Access)) error {
	a := &Access{Credentials: slices.Clone(c.Access.Credentials), ACLs: slices.Clone(c.Access.ACLs)}
	edit(a)
	slices.Reverse(a.Credentials)
	slices.SortStableFunc(a.Credentials, compareCredentials)
	a.Credentials = slices.CompactFunc(a.Credentials, func(a, b Credential) bool { return compareCredentials(a, b) == 0 })
	slices.SortFunc(a.ACLs, compareACLs)
	a.ACLs = slices.Compact(a.ACLs)
	if err := a.checkRoom(); err != nil {
		return err
	}
	// Even if nothing has changed: only a write shows that this catalog was the latest.
	c.Access, c.Revision = a, c.Revision+1
	return nil
}

func (a *Access) checkRoom() error {
	users, size := 0, 0
	for i, c := range a.Credentials {
		if size += len(c.User) + len(c.Salt); i == 0 || a.Credentials[i-1].User != c.User {
			users++
		}
	}
	for _, acl := range a.ACLs {
		size += len(acl.Name) + len(acl.Principal) + len(acl.Host)
	}
	if users > MaxUsers || len(a.ACLs) > MaxACLs || size > MaxAccessBytes {
		return fmt.Errorf("%w: there would be %d users and %d ACLs, with %d bytes of names; the limits are %d, %d and %d",
			ErrAccessLimit, users, len(a.ACLs), size, MaxUsers, MaxACLs, MaxAccessBytes)
	}
	return nil
}

func (a *Access) check() error {
	if a == nil || !slices.IsSortedFunc(a.Credentials, compareCredentials) || !slices.IsSortedFunc(a.ACLs, compareACLs) {
		return format.Corruptf("its users and ACLs are missing, or out of order")
	}
	return nil
}
