package security

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firnlog/firn/internal/testkit/certs"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

const (
	// secret is part of every password.
	secret        = "hunter2"
	adminPassword = "admin-" + secret
	alicePassword = "alice-" + secret

	// shortSession is a second more than franz-go keeps in hand.
	shortSession = 2 * time.Second
)

// A stage is the broker, and what its tests share. The users alice (by password),
// carol (by certificate) and ANONYMOUS may use the topics and groups that start "app.".
type stage struct {
	broker *firnproc.Broker
	java   *jvm
	admin  *kadm.Client
	carol  *certs.Identity

	saslTLS, saslPlain, anonymous, byCertificate, brief *listener
}

func TestSecurity(t *testing.T) {
	s := newStage(t)
	for name, test := range map[string]func(*testing.T){
		"each client by each mechanism":       s.eachClientUsesEachRoute,
		"a wrong password":                    s.aWrongPasswordIsReported,
		"a missing ACL":                       s.aMissingACLIsReported,
		"kafka-configs":                       s.usersAreManaged,
		"kafka-acls":                          s.aclsAreManaged,
		"advertised addresses":                s.eachListenerAdvertisesItself,
		"Java logs in again":                  s.javaLogsInAgain,
		"franz-go logs in again":              s.franzGoLogsInAgain,
		"other clients":                       s.otherClientsLogIn,
		"the admin port knows the same users": s.theAdminPortKnowsTheSameUsers,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	t.Cleanup(func() {
		if strings.Contains(s.broker.Log(), secret) {
			t.Error("the broker has logged a password")
		}
	})
}

func newStage(t *testing.T) *stage {
	s, ca := &stage{java: startJVM(t)}, certs.New(t)
	s.carol = ca.Issue("carol")
	var bound, advertised, protocols []string
	add := func(name, protocol, host string) *listener {
		l := &listener{name: name, protocol: protocol, addr: firnproc.ReserveAddr(t)}
		l.advertised = strings.Replace(l.addr, "127.0.0.1", host, 1)
		if strings.HasSuffix(protocol, "SSL") {
			l.ca = ca
		}
		bound, advertised, protocols = append(bound, name+"://"+l.addr), append(advertised, name+"://"+l.advertised), append(protocols, name+":"+protocol)
		return l
	}
	s.saslTLS = add("SASL_SSL", "SASL_SSL", "127.0.0.1")
	s.saslPlain = add("SASL_PLAINTEXT", "SASL_PLAINTEXT", "localhost")
	s.anonymous = add("SSL", "SSL", "localhost")
	s.byCertificate = add("CERTIFICATE", "SSL", "127.0.0.1")
	s.brief = add("BRIEF", "SASL_SSL", "127.0.0.1")

	s.broker = firnproc.Start(t, firnproc.Options{
		Addr: s.saslTLS.addr, TLS: ca.Client(nil), User: "admin", Password: adminPassword,
		Env: []string{"FIRN_SUPERUSER_PASSWORD=" + adminPassword},
		Settings: []string{
			"listeners=" + strings.Join(bound, ","),
			"advertised.listeners=" + strings.Join(advertised, ","),
			"listener.security.protocol.map=" + strings.Join(protocols, ","),
			"ssl.keystore.type=PEM", "ssl.keystore.location=" + ca.Issue("broker").Keystore,
			"ssl.truststore.type=PEM", "ssl.truststore.location=" + ca.File,
			"ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/",
			"listener.name.certificate.ssl.client.auth=required",
			fmt.Sprint("listener.name.brief.connections.max.reauth.ms=", shortSession.Milliseconds()),
			"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"group.initial.rebalance.delay.ms=0",
		},
	})
	s.admin = kadm.NewClient(s.broker.Client())

	s.addUser(t, "alice", alicePassword, scram256)
	s.addUser(t, "alice", alicePassword, scram512)
	s.tool(t, "kafka-acls --add --allow-principal User:alice --allow-principal User:carol --allow-principal User:ANONYMOUS "+
		"--producer --consumer --topic app. --group app. --resource-pattern-type prefixed")
	return s
}

// routes returns every way in.
func (s *stage) routes() []route {
	routes := []route{{listener: s.anonymous}, {listener: s.byCertificate, certificate: s.carol}}
	for _, mechanism := range []string{plainText, scram256, scram512} {
		routes = append(routes, s.saslTLS.as("alice", alicePassword, mechanism), s.saslPlain.as("alice", alicePassword, mechanism))
	}
	return routes
}

// tryTool runs one of Kafka's tools. Its command line has no quoting.
func (s *stage) tryTool(t *testing.T, r route, line string) firnproc.Result {
	t.Helper()
	return s.java.run(t, append(strings.Fields(line), "--bootstrap-server", r.addr, "--command-config", r.javaFile(t))...)
}

// tool is tryTool for the first user, who must succeed. It returns the lines printed.
func (s *stage) tool(t *testing.T, line string) []string {
	t.Helper()
	return succeeds(t, s.tryTool(t, s.saslTLS.as("admin", adminPassword, scram512), line))
}

func (s *stage) addUser(t *testing.T, name, password, mechanism string) {
	t.Helper()
	s.tool(t, fmt.Sprintf("kafka-configs --alter --entity-type users --entity-name %s --add-config %s=[password=%s]", name, mechanism, password))
}

func (s *stage) createTopic(t *testing.T, name string) string {
	t.Helper()
	_, err := s.admin.CreateTopic(t.Context(), 1, 1, nil, name)
	must.Pass(t, err)
	return name
}

// succeeds returns the lines of stdout that are not blank, with single spaces.
func succeeds(t *testing.T, r firnproc.Result) (lines []string) {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("exit code %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
	}
	for line := range strings.Lines(r.Stdout) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return lines
}

func fails(t *testing.T, r firnproc.Result, why string) {
	t.Helper()
	if said := r.Stdout + r.Stderr; r.Code == 0 || !strings.Contains(said, why) || strings.Contains(said, secret) {
		t.Errorf("exit code %d, want a failure with %q and no password:\n%s", r.Code, why, said)
	}
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
