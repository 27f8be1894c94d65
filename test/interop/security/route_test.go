package security

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/firnlog/firn/internal/testkit/certs"
	"github.com/firnlog/firn/internal/testkit/must"
)

const (
	plainText = "PLAIN"
	scram256  = "SCRAM-SHA-256"
	scram512  = "SCRAM-SHA-512"
)

// A listener is bound to addr, and tells clients to use advertised.
type listener struct {
	name, protocol   string
	addr, advertised string
	ca               *certs.Authority // nil without TLS
}

// A route is a listener and a way to log in to it, which it can tell each client in its own words.
type route struct {
	*listener
	certificate               *certs.Identity
	mechanism, user, password string
}

func (l *listener) as(user, password, mechanism string) route {
	return route{listener: l, mechanism: mechanism, user: user, password: password}
}

func (r route) String() string { return strings.TrimSuffix(r.name+"."+r.mechanism, ".") }

// javaFile returns the path of the properties of a Java client.
func (r route) javaFile(t *testing.T) string {
	lines := []string{"bootstrap.servers=" + r.addr, "security.protocol=" + r.protocol}
	if r.ca != nil {
		lines = append(lines, "ssl.truststore.type=PEM", "ssl.truststore.location="+r.ca.File)
	}
	if r.certificate != nil {
		lines = append(lines, "ssl.keystore.type=PEM", "ssl.keystore.location="+r.certificate.Keystore)
	}
	if r.user != "" {
		module := "scram.ScramLoginModule"
		if r.mechanism == plainText {
			module = "plain.PlainLoginModule"
		}
		lines = append(lines, "sasl.mechanism="+r.mechanism,
			fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.%s required username=%q password=%q;", module, r.user, r.password))
	}
	return save(t, lines)
}

// librdkafkaFile returns the path of the properties of kcat.
func (r route) librdkafkaFile(t *testing.T) string {
	lines := []string{"bootstrap.servers=" + r.addr, "broker.address.family=v4", "security.protocol=" + strings.ToLower(r.protocol)}
	if r.ca != nil {
		lines = append(lines, "ssl.ca.location="+r.ca.File)
	}
	if r.certificate != nil {
		lines = append(lines, "ssl.certificate.location="+r.certificate.CertFile, "ssl.key.location="+r.certificate.KeyFile)
	}
	if r.user != "" {
		lines = append(lines, "sasl.mechanisms="+r.mechanism, "sasl.username="+r.user, "sasl.password="+r.password)
	}
	return save(t, lines)
}

func (r route) firnFlags(t *testing.T) (flags []string) {
	if r.ca != nil {
		flags = append(flags, "--tls-ca", r.ca.File)
	}
	if r.certificate != nil {
		flags = append(flags, "--tls-cert", r.certificate.CertFile, "--tls-key", r.certificate.KeyFile)
	}
	if r.user != "" {
		flags = append(flags, "--user", r.user, "--password-file", save(t, []string{r.password}), "--sasl-mechanism", r.mechanism)
	}
	return flags
}

// franzGo returns a client that is closed when the test ends.
func (r route) franzGo(t *testing.T, options ...kgo.Opt) *kgo.Client {
	all := []kgo.Opt{kgo.SeedBrokers(r.addr)}
	if r.ca != nil {
		all = append(all, kgo.DialTLSConfig(r.ca.Client(r.certificate)))
	}
	if r.user != "" {
		all = append(all, kgo.SASL(r.sasl()))
	}
	client, err := kgo.NewClient(append(all, options...)...)
	must.Pass(t, err)
	t.Cleanup(client.Close)
	return client
}

func (r route) sasl() sasl.Mechanism {
	switch r.mechanism {
	case scram256:
		return scram.Auth{User: r.user, Pass: r.password}.AsSha256Mechanism()
	case scram512:
		return scram.Auth{User: r.user, Pass: r.password}.AsSha512Mechanism()
	}
	return plain.Auth{User: r.user, Pass: r.password}.AsMechanism()
}

func save(t *testing.T, lines []string) string {
	path := filepath.Join(t.TempDir(), "file")
	must.Pass(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	return path
}
