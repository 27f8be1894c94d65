package config

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/internal/credential"
)

const (
	withTLS  = "listeners=SSL://:1 ssl.keystore.location=k.pem "
	withSASL = "listeners=SASL_PLAINTEXT://:1 "
	withACLs = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer "
)

func TestSecurityThatCannotBeHonouredIsAnError(t *testing.T) {
	refuses(t, map[string]string{
		"listeners=SSL://:9093":                                  "needs a certificate",
		"listener.security.protocol.map=PLAINTEXT:SSL":           "needs a certificate",
		"advertised.listeners=SASL_SSL://a:1":                    "needs a certificate",
		"listeners=SSL://:1,ssl://:2":                            "SSL twice",
		"security.inter.broker.protocol=SSL":                     "no listener has that protocol",
		"admin.listener.name=SECURE":                             "not in listeners",
		"ssl.client.auth=required":                               "protects nothing",
		"ssl.keystore.key=hunter2":                               "protects nothing",
		"sasl.enabled.mechanisms=PLAIN":                          "protects nothing",
		"listener.name.plaintext.plain.sasl.jaas.config=hunter2": "protects nothing",
		"allow.everyone.if.no.acl.found=false":                   "without authorizer.class.name",
		"listeners=PLAINTEXT://:1 superuser.password=hunter2":    "protects nothing",
		"authorizer.class.name=example.Authorizer":               "runs no Java",
		"principal.builder.class=example.Builder":                "runs no Java",
		"MIIEvhunter2QIBADANBgkqhkiG9w0BAQEFAASC=":               "unknown setting",
		"max.connections.per.ip.overrides=localhost:1":           "no host names",

		withACLs + "super.users=admin":         "write User:NAME",
		withACLs + "super.users=User:a,User:b": "semicolons",

		withTLS + "ssl.keystore.type=JKS":                      "only PEM",
		withTLS + "ssl.client.auth=required":                   "needs ssl.truststore.location",
		withTLS + "ssl.client.auth=true":                       "want none, requested or required",
		withTLS + "ssl.enabled.protocols=TLSv1.1":              "neither TLSv1.2 nor TLSv1.3",
		withTLS + "ssl.cipher.suites=TLS_AES_256_GCM_SHA384":   "all of the suites of TLS 1.3",
		withTLS + "ssl.cipher.suites=TLS_RSA_WITH_RC4_128_SHA": "no suite",
		withTLS + "ssl.principal.mapping.rules=RULE:a":         "want DEFAULT or RULE",
		withTLS + "listener.name.ssl.ssl.client.auht=required": "the nearest ending is ssl.client.auth",
		withTLS + "listener.name.sls.ssl.client.auth=required": "SLS, which is not in listeners",
		withTLS + "listener.name.SSL.ssl.client.auth=required": "small letters",

		"listeners=SASL_SSL://:1 ssl.keystore.location=k.pem ssl.client.auth=required": "listener.name.NAME.ssl.client.auth",

		withSASL + "sasl.enabled.mechanisms=PLAIN,GSSAPI":                                      `"GSSAPI"`,
		withSASL + "sasl.kerberos.service.name=kafka":                                          `"GSSAPI"`,
		withSASL + "superuser.password=${env:hunter2}":                                         "placeholder",
		withSASL + "listener.name.sasl_plaintext.ssl.client.auth=required":                     "protects nothing",
		withTLS + "ssl.client.auth=required listener.name.ssl.ssl.client.auth=":                "needs ssl.truststore.location",
		withSASL + "sasl.jaas.config=hunter2":                                                  "want one login module",
		withSASL + "superuser.password.file=hunter2":                                           "cannot be read",
		withSASL + "superuser.password.file=f superuser.password=hunter2":                      "give one",
		withSASL + "superuser.name=ANONYMOUS":                                                  "cannot be",
		withSASL + "listener.name.sasl_plaintext.plain.sasl.server.callback.handler.class=a.B": "runs no Java",
		withSASL + "listener.name.sasl_plaintext.connections.max.reauth.ms=1h":                 "whole number",
	})
	parse(t, "ssl.client.auth=none security.inter.broker.protocol=plaintext ssl.protocol=TLSv1.3 principal.builder.class=a.DefaultKafkaPrincipalBuilder")
}

func TestAListenersOwnSettingsBeatTheBrokers(t *testing.T) {
	password := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(password, []byte("\ufeff pass word\r\n\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	given := values(withACLs + `listeners=IN://:1,OUT://:2,OPEN://:3 listener.security.protocol.map=IN:SSL,OUT:SASL_SSL,OPEN:PLAINTEXT
		security.inter.broker.protocol=SSL ssl.keystore.location=all.pem ssl.truststore.location=ca.pem ssl.client.auth=requested
		ssl.enabled.protocols=TLSv1,TLSv1.2 listener.name.out.ssl.enabled.protocols=TLSv1.3
		listener.name.in.ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_DHE_RSA_WITH_AES_256_GCM_SHA384
		listener.name.out.ssl.certificate.location=out.crt listener.name.out.ssl.keystore.key=KEY
		sasl.enabled.mechanisms=GSSAPI listener.name.out.sasl.enabled.mechanisms=plain,SCRAM-SHA-512
		connections.max.reauth.ms=9000 listener.name.out.scram-sha-512.connections.max.reauth.ms=8000
		super.users=User:CN=a,O=b;User:c superuser.name=root listener.name.open.num.network.threads=2`)
	given["superuser.password.file"] = password
	given["listener.name.out.plain.sasl.jaas.config"] = `org.apache.kafka.common.security.plain.PlainLoginModule required username="x" password="y" user_ada="pw";`
	s, warnings, err := Parse(given)
	if err != nil {
		t.Fatal(err)
	}
	all, trust := credential.Source{Setting: "ssl.keystore.location", Path: "all.pem"}, credential.Source{Setting: "ssl.truststore.location", Path: "ca.pem"}
	for i, c := range []struct{ got, want any }{
		{s.Listeners[0].TLS, &auth.TLS{
			Chain: all, Key: all, Trust: trust, ClientAuth: tls.VerifyClientCertIfGiven, MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12,
			CipherSuites: []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384},
		}},
		{s.Listeners[1].TLS, &auth.TLS{
			Chain: credential.Source{Setting: "listener.name.out.ssl.certificate.location", Path: "out.crt"}, Key: credential.Source{Setting: "listener.name.out.ssl.keystore.key", Text: "KEY"},
			Trust: trust, MinVersion: tls.VersionTLS13, MaxVersion: tls.VersionTLS13,
		}},
		{s.Listeners[1].SASL, &auth.SASL{Mechanisms: []string{"PLAIN", "SCRAM-SHA-512"}, Passwords: map[string]string{"ada": "pw"}, MaxSession: 8 * time.Second}},
		{s.Listeners[2].Protection, auth.Protection{}},
		{s.Auth, auth.Config{Enforce: true, SuperUsers: []string{"User:CN=a,O=b", "User:c"}, Superuser: "root", SuperuserPassword: "pass word", FailureDelay: 100 * time.Millisecond}},
		{s.PeerListener.Name + " " + s.AdminListener.Name, "IN OUT"},
		{strings.Join(warnings, ""), "these Kafka settings have no effect in Firn: listener.name.open.num.network.threads"},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%d: got %+v, want %+v", i, c.got, c.want)
		}
	}
}

func TestAListedUserIsNotSilentlyOtherThanItSeems(t *testing.T) {
	for option, want := range map[string]string{`user_admin="pw"`: "another superuser.name", `user_ada="x${file:/run/ada:password}"`: "placeholder"} {
		given := values(withSASL + "superuser.password=other")
		given["sasl.jaas.config"] = "PlainLoginModule required " + option + ";"
		if _, _, err := Parse(given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", option, err)
		}
	}
}
