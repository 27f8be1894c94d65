package differential

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	acl       = kmsg.CreateACLsRequestCreation
	operation = kmsg.ACLOperation
)

const (
	opAll             = kmsg.ACLOperationAll
	opRead            = kmsg.ACLOperationRead
	opWrite           = kmsg.ACLOperationWrite
	opCreate          = kmsg.ACLOperationCreate
	opDelete          = kmsg.ACLOperationDelete
	opAlter           = kmsg.ACLOperationAlter
	opDescribe        = kmsg.ACLOperationDescribe
	opClusterAction   = kmsg.ACLOperationClusterAction
	opDescribeConfigs = kmsg.ACLOperationDescribeConfigs
	opAlterConfigs    = kmsg.ACLOperationAlterConfigs
	opIdempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// allow returns an ACL that has no principal yet.
func allow(op operation, kind kmsg.ACLResourceType, name string) acl {
	return acl{
		ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func onTopic(op operation, name string) acl { return allow(op, kmsg.ACLResourceTypeTopic, name) }
func onGroup(op operation, name string) acl { return allow(op, kmsg.ACLResourceTypeGroup, name) }
func onID(op operation, name string) acl    { return allow(op, kmsg.ACLResourceTypeTransactionalId, name) }
func onCluster(op operation) acl            { return allow(op, kmsg.ACLResourceTypeCluster, "kafka-cluster") }

func denied(a acl) acl                      { a.PermissionType = kmsg.ACLPermissionTypeDeny; return a }
func prefixed(a acl) acl                    { a.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed; return a }
func fromHost(host string, a acl) acl       { a.Host = host; return a }
func heldBy(principal string, a acl) acl    { a.Principal = principal; return a }
func withOperation(op operation, a acl) acl { a.Operation = op; return a }

func createACLs(acls ...acl) *kmsg.CreateACLsRequest { return &kmsg.CreateACLsRequest{Creations: acls} }

// A user is a connection other than the script's own, which is the super user's.
type user struct {
	s    *script
	name string // empty if it does not log in
	addr string
	conn *conn
}

// user returns one whom no other round has, with these ACLs.
func (s *script) user(acls ...acl) *user {
	n := s.broker.usersTaken.Add(1) - 1
	if n >= accounts {
		s.t.Fatalf("all %d accounts are taken", accounts)
	}
	u := &user{s: s, name: account(n), addr: s.broker.addr}
	for _, a := range acls {
		s.promised = append(s.promised, heldBy(u.principal(), a))
	}
	return u
}

// outsider has reached the SASL listener, and not logged in.
func (s *script) outsider() *user  { return &user{s: s, addr: s.broker.addr} }
func (s *script) anonymous() *user { return &user{s: s, addr: s.broker.plaintext} }

func (u *user) principal() string { return "User:" + u.name }

// ask is script.ask on the user's connection.
func (u *user) ask(step string, req kmsg.Request, want ...expectation) kmsg.Response {
	u.s.t.Helper()
	resp := u.send(req)
	u.s.note(step, kmsg.Key(req.Key()), resp)
	u.s.expect(step, resp, want...)
	return resp
}

func (u *user) send(req kmsg.Request) kmsg.Response {
	s := u.s
	if len(s.promised) > 0 {
		s.must(createACLs(s.promised...))
		s.promised = nil
		s.catchUp()
	}
	s.prepare(req)
	return s.exchangeOn(u.connection(), req)
}

func (u *user) connection() *conn {
	switch {
	case u.conn != nil:
	case u.name == "":
		u.conn = dial(u.s.t, u.addr)
	default:
		u.conn = u.s.broker.dialAs(u.s.t, u.name)
	}
	return u.conn
}

func (b *broker) dialAs(t *testing.T, name string) *conn {
	c := dial(t, b.addr)
	for _, req := range []kmsg.Request{handshake("PLAIN"), plainToken("", name, password(name))} {
		req.SetVersion(1)
		c.write(req)
		if err := firstError(c.read(req)); err != nil {
			t.Fatalf("log in to %s as %s: %v", b.addr, name, err)
		}
	}
	return c
}

func handshake(mechanism string) *kmsg.SASLHandshakeRequest {
	return &kmsg.SASLHandshakeRequest{Mechanism: mechanism}
}

func plainToken(actAs, name, password string) *kmsg.SASLAuthenticateRequest {
	return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(actAs + "\x00" + name + "\x00" + password)}
}
