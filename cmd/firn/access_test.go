package main

import (
	"bytes"
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/firnlog/firn/internal/testkit/certs"
)

// secret is every password in these tests, or part of it.
const secret = "hunter2"

func saved(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func textOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func jaas(module, user, password string) string {
	return "sasl.jaas.config=org.apache.kafka.common.security." + module + "LoginModule required \\\r\n  username=\"" + user + "\" \\\r\n  password=\"" + password + "\";"
}

// resolved takes flags, and variables as NAME=VALUE among them.
func resolved(t *testing.T, line string) *access {
	t.Helper()
	env := map[string]string{}
	words := slices.DeleteFunc(strings.Fields(line), func(word string) bool {
		name, value, _ := strings.Cut(word, "=")
		env[name] = value
		return strings.HasPrefix(word, "FIRN_")
	})
	var f accessFlags
	cmd, p := new(cobra.Command), &process{getenv: func(name string) string { return env[name] }}
	f.register(cmd, p)
	if err := cmd.ParseFlags(words); err != nil {
		t.Fatal(err)
	}
	if err := applyVariables(cmd.Flags(), p.getenv); err != nil {
		t.Fatal(err)
	}
	a, err := f.resolve()
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return a
}

func TestALoginComesFromFlagsThenVariablesThenTheFile(t *testing.T) {
	file := func(lines ...string) string { return " --command-config " + saved(t, lines...) }
	java := file("\ufeffsecurity.protocol=SASL_PLAINTEXT\r", "sasl.mechanism=SCRAM-SHA-512\r", jaas("scram.Scram", "filed", "filed "+secret), "linger.ms=5")
	const both = " SCRAM-SHA-256 SCRAM-SHA-512"
	for line, want := range map[string]string{
		"FIRN_PASSWORD=set FIRN_SASL_MECHANISM=PLAIN": "/",
		"FIRN_PASSWORD=set --user ada":                "ada/set" + both,
		"FIRN_PASSWORD=set --user ada --tls":          "ada/set" + both + " PLAIN",
		java:                                          "filed/filed " + secret + " SCRAM-SHA-512",
		java + " FIRN_USER=bob FIRN_PASSWORD=set FIRN_SASL_MECHANISM=plain":                                 "bob/set PLAIN",
		java + " FIRN_USER=bob FIRN_PASSWORD=set --user ada --password-file " + saved(t, "\ufeffread\r"):    "ada/read SCRAM-SHA-512",
		file(jaas("plain.Plain", "ada", "filed")):                                                           "ada/filed PLAIN",
		file("security.protocol=sasl_plaintext", "sasl.username=ada", "sasl.password=filed"):                "ada/filed" + both,
		file("sasl.mechanisms=PLAIN", "sasl.password=filed") + " --user ada":                                "ada/filed PLAIN",
		file("security.protocol=SSL", jaas("plain.Plain", "ada", "filed"), "sasl.kerberos.service.name=kf"): "/",
	} {
		a := resolved(t, line)
		if got := strings.Join(append([]string{a.user + "/" + a.password}, a.mechanisms...), " "); got != want {
			t.Errorf("%s gives %q, want %q", line, got, want)
		}
	}
}

func TestTLSIsOnIfTheStrongestOptionSaysSo(t *testing.T) {
	ca := certs.New(t)
	file := func(lines ...string) string { return " --command-config " + saved(t, lines...) }
	for line, want := range map[string]bool{
		"":                                        false,
		"--tls":                                   true,
		"FIRN_TLS=true":                           true,
		"--tls-ca " + ca.File:                     true,
		"--tls-cert " + ca.Issue("ada").Keystore:  true,
		"FIRN_TLS=false --tls-ca " + ca.File:      true,
		"--tls=false FIRN_TLS_CA=" + ca.File:      false,
		file("security.protocol=SSL"):             true,
		file("ssl.ca.location=" + ca.File):        true,
		"FIRN_TLS=0" + file("ssl.protocol=TLS"):   false,
		"--tls" + file("security.protocol=SSL\r"): true,
		file("security.protocol=PLAINTEXT", "ssl.truststore.type=JKS"): false,
	} {
		if got := resolved(t, line).tls != nil; got != want {
			t.Errorf("%s: TLS is %v", line, got)
		}
	}
}

func TestCertificatesComeInEachFormOfTheFile(t *testing.T) {
	ca := certs.New(t)
	id, other := ca.Issue("ada"), certs.New(t)
	stranger := other.Issue("bob")
	inline := func(path string) string {
		return strings.ReplaceAll(strings.TrimSpace(textOf(t, path)), "\n", " \\\r\n  ")
	}
	for _, line := range []string{
		saved(t, "ssl.truststore.type=PEM", "ssl.truststore.location="+ca.File, "ssl.keystore.type=PEM", "ssl.keystore.location="+id.Keystore),
		saved(t, "ssl.truststore.certificates="+inline(ca.File), "ssl.keystore.key="+inline(id.KeyFile), "ssl.keystore.certificate.chain="+inline(id.CertFile)),
		saved(t, "ssl.ca.location="+ca.File, "ssl.truststore.location="+ca.File, "ssl.certificate.location="+id.CertFile, "ssl.key.location="+id.KeyFile),
		saved(t, "ssl.ca.location="+other.File, "ssl.keystore.location="+stranger.Keystore) + " FIRN_TLS_CA=" + ca.File + " --tls-cert " + id.Keystore,
	} {
		config := resolved(t, "--command-config "+line).tls
		shown, err := config.GetClientCertificate(nil)
		if err != nil || !bytes.Equal(shown.Certificate[0], id.Leaf.Raw) || !config.RootCAs.Equal(ca.Client(nil).RootCAs) || config.InsecureSkipVerify {
			t.Errorf("%s gives other certificates: %v", line, err)
		}
	}
}

func TestTheFileBoundsTheVersionsOfTLS(t *testing.T) {
	for setting, want := range map[string][2]uint16{
		"ssl.protocol=TLSv1.3":                  {tls.VersionTLS12, tls.VersionTLS13},
		"ssl.protocol=TLSv1.2":                  {tls.VersionTLS12, tls.VersionTLS12},
		"ssl.enabled.protocols=TLSv1.3":         {tls.VersionTLS13, tls.VersionTLS13},
		"ssl.enabled.protocols=TLSv1.2,TLSv1.1": {tls.VersionTLS12, tls.VersionTLS12},
	} {
		if c := resolved(t, "--command-config "+saved(t, setting)).tls; [2]uint16{c.MinVersion, c.MaxVersion} != want {
			t.Errorf("%s gives versions %x to %x", setting, c.MinVersion, c.MaxVersion)
		}
	}
}

// keepsSecret is fails for a line that must print no password.
func (s *shell) keepsSecret(line, want string) {
	s.t.Helper()
	j := s.pipe("x\n", line)
	if j.fails(want); strings.Contains(j.stdout.String()+j.stderr.String(), secret) {
		s.t.Errorf("firn %s printed a password: %s%s", line, j.stdout, j.stderr)
	}
}

func TestAnOptionThatCannotBeHonouredIsRefusedBeforeAnyConnection(t *testing.T) {
	s, ca := newShell(t), certs.New(t)
	id, password := ca.Issue("ada"), " --password-file "+saved(t, secret)
	file := func(lines ...string) string { return "--command-config " + saved(t, lines...) }
	login := jaas("scram.Scram", "ada", secret)
	for _, c := range [][2]string{
		{"--user ada", "--password-file FILE, or set FIRN_PASSWORD"},
		{"--user ada:" + secret, "--user takes only a name"},
		{"--user ada --password=" + secret, "unknown flag: --password"},
		{"--user ada --password-file " + secret, "--password-file: the file cannot be read"},
		{"--user ada --sasl-mechanism GSSAPI" + password, "--sasl-mechanism: want PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"},
		{password, "--password-file needs --user"},
		{"--tls=false --tls-ca " + ca.File, "--tls is false, and --tls-ca asks for TLS"},
		{"--tls-ca " + id.KeyFile, "--tls-ca: it holds no PEM certificate"},
		{"--tls-key " + id.KeyFile, "add --tls-cert"},
		{"--tls-cert " + id.CertFile, "with no --tls-key: there is no PEM private key"},
		{"--tls-cert " + id.CertFile + " --tls-key " + secret, "--tls-key: the file cannot be read"},
		{"--tls-cert " + id.CertFile + " --tls-key " + ca.Issue("bob").KeyFile, "does not match"},
		{"--command-config " + filepath.Join(t.TempDir(), "missing"), "--command-config: read the settings"},
		{file(login) + " --user bob", "the user needs a password"},
		{file("security.protocol=SASL_SSL \\", login), "want PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"},
		{file("security.protocol=SASL_SSL"), "names no user"},
		{file("security.protocl=SSL"), "security.protocl in"},
		{file(login, "sasl.mechanism=OAUTHBEARER"), "sasl.mechanism in"},
		{file(login, "sasl.login.callback.handler.class=Mine"), "cannot honour"},
		{file(strings.ReplaceAll(login, `\`, "")), "want one login module"},
		{file(jaas("kerberos.Krb5", "ada", secret)), "want PlainLoginModule or ScramLoginModule"},
		{file(strings.Replace(login, ";", " tokenauth=true;", 1)), "no delegation tokens"},
		{file("config.providers=env", jaas("plain.Plain", "ada", "${env:"+secret+"}")), "no config providers"},
		{file("ssl.truststore.type=JKS", "ssl.truststore.password="+secret), "keytool"},
		{file("ssl.truststore.location="+saved(t, "0\x82\x03"), "ssl.truststore.password="+secret), "keytool"},
		{file("ssl.truststore.location="+ca.File, "ssl.ca.location="+id.CertFile), "differ; keep one"},
		{file("ssl.cipher.suites=TLS_AES_256_GCM_SHA384"), "ssl.cipher.suites in"},
		{file("ssl.enabled.protocols=TLSv1.1"), "want TLSv1.2 or TLSv1.3"},
		{file("ssl.protocol=SSLv3"), "want TLSv1.2 or TLSv1.3"},
		{file("ssl.endpoint.identification.algorithm=ldaps"), "want https"},
		{file("enable.ssl.certificate.verification=false"), "always verifies"},
	} {
		s.keepsSecret("topic list "+c[0], c[1])
		s.keepsSecret("status "+c[0], c[1])
	}
	s.keepsSecret("status --admin https://ada:"+secret+"@"+closedPort(t), "--admin takes no user or password")
	s.keepsSecret("topic list --brokers ada:"+secret+"@"+closedPort(t), "--brokers takes no user or password")
	s.keepsSecret("status "+file(jaas("plain.Plain", "a:b", secret)), "colon")
}
