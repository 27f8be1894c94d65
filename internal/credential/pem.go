package credential

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

var (
	errNotPEM = errors.New("it holds no PEM certificate; convert a JKS or PKCS #12 store with keytool and openssl")
	errLocked = errors.New("the key is encrypted; decrypt it with 'openssl pkey', into a file that only its owner can read")
)

// A Source is PEM in a file, or as text. The zero value is none.
type Source struct {
	Setting    string // or the flag that gave it
	Path, Text string
}

// Given reports whether there is any.
func (s Source) Given() bool { return s.Setting != "" }

// Read returns the PEM.
func (s Source) Read() ([]byte, error) {
	if s.Path == "" {
		return []byte(s.Text), nil
	}
	data, err := ReadFile(s.Path)
	if err != nil {
		return nil, s.Explain(err)
	}
	return data, nil
}

// Explain names the setting, and not the path, which may be a misplaced key.
func (s Source) Explain(err error) error { return fmt.Errorf("%s: %w", s.Setting, err) }

// A block is found wherever it stands, since a properties file joins its lines.
var blockPattern = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END [A-Z0-9 ]+-----`)

// tidyPEM returns the blocks of text, laid out as package pem wants them.
func tidyPEM(text []byte) (tidy []byte) {
	for _, m := range blockPattern.FindAllSubmatch(text, -1) {
		tidy = append(tidy, slices.Concat(
			[]byte("-----BEGIN "), m[1], []byte("-----\n"), bytes.Join(bytes.Fields(m[2]), nil), []byte("\n-----END "), m[1], []byte("-----\n"))...)
	}
	return tidy
}

// KeyPair reads a chain of certificates and its key, which may be the same text.
func KeyPair(chain, key []byte) (tls.Certificate, error) {
	if !bytes.Contains(chain, []byte("BEGIN CERTIFICATE")) {
		return tls.Certificate{}, errNotPEM
	}
	if bytes.Contains(key, []byte("BEGIN ENCRYPTED")) || bytes.Contains(key, []byte("Proc-Type: 4,ENCRYPTED")) {
		return tls.Certificate{}, errLocked
	}
	if !bytes.Contains(key, []byte("PRIVATE KEY-----")) {
		return tls.Certificate{}, errors.New("there is no PEM private key")
	}
	return tls.X509KeyPair(tidyPEM(chain), tidyPEM(key))
}

// Authorities reads the certificates to trust. One that is damaged is an error,
// where x509 would pass over it.
func Authorities(text []byte) (*x509.CertPool, error) {
	pool, found := x509.NewCertPool(), 0
	for block, rest := pem.Decode(tidyPEM(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		pool.AddCert(cert)
		found++
	}
	switch {
	case found < bytes.Count(text, []byte("BEGIN CERTIFICATE")):
		return nil, errors.New("a certificate is damaged, or cut short")
	case found == 0:
		return nil, errNotPEM
	}
	return pool, nil
}
