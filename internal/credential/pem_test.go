package credential

import (
	"crypto/x509"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/certs"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestPEMIsReadHoweverItsLinesEnd(t *testing.T) {
	first, second := certs.New(t), certs.New(t)
	id := second.Issue("alice")
	for name, newline := range map[string]string{"LF": "\n", "CRLF": "\r\n", "CR": "\r", "indented": " \n\t", "joined by spaces": " ", "joined": ""} {
		saved := func(paths ...string) []byte {
			text := "\ufeff"
			for _, path := range paths {
				text += read(t, path) + "Bag Attributes: as openssl writes them\n"
			}
			return []byte(read(t, write(t, strings.ReplaceAll(text, "\n", newline))))
		}
		keystore := saved(id.Keystore, second.File)
		for _, files := range [][2][]byte{{saved(id.CertFile, second.File), saved(id.KeyFile)}, {keystore, keystore}} {
			if pair, err := KeyPair(files[0], files[1]); err != nil || !pair.Leaf.Equal(id.Leaf) || len(pair.Certificate) != 2 {
				t.Errorf("%s: got a chain of %d, %v", name, len(pair.Certificate), err)
			}
		}
		pool, err := Authorities(saved(first.File, id.KeyFile, second.File))
		if err == nil {
			_, err = id.Leaf.Verify(x509.VerifyOptions{Roots: pool})
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestABadKeyPairIsRefusedWithoutBeingQuoted(t *testing.T) {
	ca := certs.New(t)
	id := ca.Issue("alice")
	cert, key := read(t, id.CertFile), read(t, id.KeyFile)
	block := func(kind, body string) string {
		return "-----BEGIN " + kind + "-----\n" + body + "\n-----END " + kind + "-----\n"
	}
	for name, c := range map[string]struct{ cert, key, why string }{
		"JKS":              {"\xfe\xed\xfe\xed" + secret, key, "keytool"},
		"swapped":          {key, cert, "no PEM certificate"},
		"no key":           {cert, cert, "no PEM private key"},
		"a password":       {cert, secret, "no PEM private key"},
		"encrypted":        {cert, block("ENCRYPTED PRIVATE KEY", secret+"="), "openssl pkey"},
		"encrypted of old": {cert, block("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n"+secret), "openssl pkey"},
		"damaged":          {cert, block("PRIVATE KEY", secret+"="), "private key"},
		"cut short":        {cert, key[:len(key)/2], "key"},
		"another's":        {cert, read(t, ca.Issue("bob").KeyFile), "does not match"},
	} {
		_, err := KeyPair([]byte(c.cert), []byte(c.key))
		refused(t, name, err, c.why)
		if line := strings.Split(key, "\n")[1]; err != nil && strings.Contains(err.Error(), line[len(line)-12:]) {
			t.Errorf("%s: the error quotes the key: %v", name, err)
		}
	}
}

func TestNoAuthorityIsPassedOver(t *testing.T) {
	good := read(t, certs.New(t).File)
	lines := strings.SplitAfter(good, "\n")
	for name, c := range map[string]struct{ text, why string }{
		"empty":          {"", "no PEM certificate"},
		"a password":     {secret, "no PEM certificate"},
		"cut short":      {good + good[:len(good)/2], "cut short"},
		"not base64":     {strings.Replace(good, "\n", "\n?"+secret, 1) + good, "damaged"},
		"a line is lost": {good + strings.Replace(good, lines[2], "", 1), "malformed"},
	} {
		_, err := Authorities([]byte(c.text))
		refused(t, name, err, c.why)
	}
}
