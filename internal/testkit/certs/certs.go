// Package certs is a certificate authority for tests.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// An Authority signs certificates, which last for a day.
type Authority struct {
	// File has its own certificate, in PEM.
	File string

	t    testing.TB
	self *Identity
}

// An Identity is a certificate and its key.
type Identity struct {
	tls.Certificate
	// CertFile and KeyFile are in PEM. Keystore has both, as Kafka takes them.
	CertFile, KeyFile, Keystore string
}

// New returns an authority whose files last until the test ends.
func New(t testing.TB) *Authority {
	t.Helper()
	a := &Authority{t: t}
	a.self = a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, KeyUsage: x509.KeyUsageCertSign})
	a.File = a.self.CertFile
	return a
}

// Issue returns an identity of "CN=name", for a client or for a server on loopback.
func (a *Authority) Issue(name string) *Identity { return a.IssueTo(pkix.Name{CommonName: name}) }

// IssueTo is Issue for any subject.
func (a *Authority) IssueTo(subject pkix.Name) *Identity {
	return a.sign(&x509.Certificate{
		Subject: subject, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// IssueFor returns the identity of a server that has only that host name.
func (a *Authority) IssueFor(host string) *Identity {
	return a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: host}, DNSNames: []string{host}, KeyUsage: x509.KeyUsageDigitalSignature})
}

// Client returns the config of a client that trusts a, and shows id unless that is nil.
func (a *Authority) Client(id *Identity) *tls.Config {
	c := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	c.RootCAs.AddCert(a.self.Leaf)
	if id != nil {
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &id.Certificate, nil }
	}
	return c
}

func (a *Authority) sign(template *x509.Certificate) *Identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.check(err)
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour), true
	parent, signer := template, any(key)
	if a.self != nil {
		parent, signer = a.self.Leaf, a.self.PrivateKey
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, signer)
	a.check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	a.check(err)
	certPEM, keyPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})

	dir := a.t.TempDir()
	id := &Identity{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"), Keystore: filepath.Join(dir, "keystore.pem")}
	id.Certificate, err = tls.X509KeyPair(certPEM, keyPEM)
	a.check(err)
	a.check(os.WriteFile(id.CertFile, certPEM, 0o600))
	a.check(os.WriteFile(id.KeyFile, keyPEM, 0o600))
	a.check(os.WriteFile(id.Keystore, append(keyPEM, certPEM...), 0o600))
	return id
}

func (a *Authority) check(err error) {
	if err != nil {
		a.t.Fatal(err)
	}
}
