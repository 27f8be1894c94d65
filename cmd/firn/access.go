package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/firnlog/firn/internal/credential"
)

// An access is how a command secures its connections, and who it says it is.
type access struct {
	tls            *tls.Config // nil for plaintext
	hasCertificate bool
	// askedForCertificate is set once a server has wanted one. TLS 1.3 refuses a
	// client only after the handshake, where it can look like any hanging up.
	askedForCertificate atomic.Bool

	user, password string // empty for no login
	// mechanisms are to be tried in order, until one lets the user in.
	mechanisms []string
}

// tlsOptions are what a connection with TLS is to have.
type tlsOptions struct {
	authorities, certificate, key credential.Source
	anyName                       bool // in the server's certificate
	minVersion, maxVersion        uint16
}

func (a *access) useTLS(o tlsOptions) error {
	config := &tls.Config{MinVersion: o.minVersion, MaxVersion: o.maxVersion}
	if o.authorities.Given() {
		text, err := o.authorities.Read()
		if err != nil {
			return err
		}
		if config.RootCAs, err = credential.Authorities(text); err != nil {
			return fmt.Errorf("%s: %w", o.authorities.Setting, err)
		}
	}
	if o.anyName {
		config.InsecureSkipVerify = true // which is the only way to skip the name
		config.VerifyConnection = func(s tls.ConnectionState) error { return verifyChain(s.PeerCertificates, config.RootCAs) }
	}
	own, err := o.keyPair()
	if err != nil {
		return err
	}
	// Left to itself, package tls withholds a certificate of an authority that
	// the server has not named, and the server then reports a missing one.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		a.askedForCertificate.Store(true)
		return &own, nil
	}
	a.tls, a.hasCertificate = config, o.certificate.Given()
	return nil
}

// keyPair returns an empty certificate if none was given.
func (o tlsOptions) keyPair() (none tls.Certificate, err error) {
	switch {
	case !o.certificate.Given() && o.key.Given():
		return none, fmt.Errorf("%s needs its certificate; add --tls-cert FILE", o.key.Setting)
	case !o.certificate.Given():
		return none, nil
	}
	chain, err := o.certificate.Read()
	if err != nil {
		return none, err
	}
	key, options := chain, o.certificate.Setting+", with no --tls-key"
	if o.key.Given() {
		if key, err = o.key.Read(); err != nil {
			return none, err
		}
		if options = o.certificate.Setting; o.key != o.certificate {
			options += " and " + o.key.Setting
		}
	}
	pair, err := credential.KeyPair(chain, key)
	if err != nil {
		return none, fmt.Errorf("%s: %w", options, err)
	}
	return pair, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	if len(chain) == 0 {
		return errors.New("the server has no certificate")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
