package broker

import (
	"bytes"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wiretest"
	"github.com/firnlog/firn/internal/testkit/certs"
)

const (
	adminPassword = "the admin's hunter2"
	withACLs      = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"
)

// secured returns the settings of a broker whose first listener is in plaintext, and
// which has one of each other protocol.
func secured(ca *certs.Authority, more ...string) []string {
	return slices.Concat([]string{
		"listeners=PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0,SASL_SSL://127.0.0.1:0",
		"ssl.keystore.location=" + ca.Issue("broker").Keystore, "ssl.truststore.location=" + ca.File, "ssl.client.auth=required",
		"superuser.password=" + adminPassword, "connection.failed.authentication.delay.ms=0",
	}, more)
}

func (b *testBroker) listener(name string) Listener {
	return b.Listeners()[slices.IndexFunc(b.Listeners(), func(l Listener) bool { return l.Name == name })]
}

// dialOn connects to a listener, with TLS unless secure is nil.
func (b *testBroker) dialOn(name string, secure *tls.Config) *client {
	c := dial(b.t, b.listener(name).Addr)
	if secure != nil {
		c.conn = wiretest.Over(b.t, tls.Client(c.conn.Conn, secure))
	}
	return c
}

// as returns a connection that has logged in.
func (b *testBroker) as(user, password string) *client {
	b.t.Helper()
	c := b.dialOn("SASL_PLAINTEXT", nil)
	expectCode(b.t, c.login(mechanisms(user, password)[0]).ErrorCode, nil)
	return c
}

func mechanisms(user, password string) []sasl.Mechanism {
	salted := scram.Auth{User: user, Pass: password}
	return []sasl.Mechanism{plain.Auth{User: user, Pass: password}.AsMechanism(), salted.AsSha256Mechanism(), salted.AsSha512Mechanism()}
}

// login returns the last answer. The client checks the broker's proof, if there is one.
func (c *client) login(m sasl.Mechanism) (resp *kmsg.SASLAuthenticateResponse) {
	c.t.Helper()
	expectCode(c.t, ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: m.Name()}).ErrorCode, nil)
	session, token, err := m.Authenticate(c.t.Context(), "")
	for done := false; !done && err == nil; {
		if resp = ask[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: token}); resp.ErrorCode != 0 {
			return resp
		}
		done, token, err = session.Challenge(resp.SASLAuthBytes)
	}
	expectEqual(c.t, "the client's error", err, nil)
	return resp
}

func (c *client) allow(principal string, op auth.Operation, on auth.Resource) {
	c.t.Helper()
	req := &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: on.Type, ResourceName: on.Name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: principal, Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}}
	expectCode(c.t, ask[*kmsg.CreateACLsResponse](c, req).Results[0].ErrorCode, nil)
}

func revocation(principal string) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{ResourceType: 1, ResourcePatternType: 1, Principal: &principal, Operation: 1, PermissionType: 1}}}
}

// revoke deletes all of a principal's ACLs, and returns how many it had.
func (c *client) revoke(principal string) int {
	c.t.Helper()
	result := ask[*kmsg.DeleteACLsResponse](c, revocation(principal)).Results[0]
	expectCode(c.t, result.ErrorCode, nil)
	return len(result.MatchingACLs)
}

// sees returns the code of a topic in Metadata.
func (c *client) sees(topic string) int16 {
	c.t.Helper()
	return ask[*kmsg.MetadataResponse](c, metadataRequest(topic)).Topics[0].ErrorCode
}

// A logBook keeps all that is logged.
type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func startLogged(t *testing.T, settings ...string) (*testBroker, *logBook) {
	c, book := testConfig(t, settings...), &logBook{}
	c.Logger = slog.New(slog.NewTextHandler(book, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return startWith(t, c), book
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func upsertion(user, password string, mechanism int8) kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
	hash, salt := sha256.New, []byte("salt of "+user)
	if mechanism == 2 {
		hash = sha512.New
	}
	salted, _ := pbkdf2.Key(hash, password, salt, 4096, hash().Size()) // it fails only on a length
	return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: user, Mechanism: mechanism, Iterations: 4096, Salt: salt, SaltedPassword: salted}
}

// setUser takes 1 for SCRAM-SHA-256, and 2 for SCRAM-SHA-512.
func (c *client) setUser(user, password string, mechanism int8) int16 {
	c.t.Helper()
	req := &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{upsertion(user, password, mechanism)}}
	return ask[*kmsg.AlterUserSCRAMCredentialsResponse](c, req).Results[0].ErrorCode
}

func (c *client) mechanismsOf(user string) (mechanisms []int8) {
	c.t.Helper()
	req := &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: user}}}
	for _, info := range ask[*kmsg.DescribeUserSCRAMCredentialsResponse](c, req).Results[0].CredentialInfos {
		mechanisms = append(mechanisms, info.Mechanism)
	}
	return mechanisms
}
