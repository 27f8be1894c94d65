package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

const loginOptions = "--user NAME, with --password-file FILE or " + passwordVariable

// untrusted explains err if it is a fault of the server's certificate, and is nil otherwise.
func untrusted(address string, err error) error {
	failure, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok {
		return nil
	}
	leaf := failure.UnverifiedCertificates[0]
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		names := slices.Clone(leaf.DNSNames)
		for _, ip := range leaf.IPAddresses {
			names = append(names, ip.String())
		}
		if names == nil {
			return fmt.Errorf("the certificate of %s has no subject alternative name; give the broker one that names %s", address, wrong.Host)
		}
		return fmt.Errorf("the certificate of %s is for %s, and not for %s; use such a name, or give the broker a certificate with this one",
			address, printable(strings.Join(names, ", ")), wrong.Host)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Errorf("the certificate of %s is valid only from %s to %s; renew it, or check this machine's clock",
			address, invalid.Cert.NotBefore.Format(time.RFC3339), invalid.Cert.NotAfter.Format(time.RFC3339))
	}
	return fmt.Errorf("the certificate of %s, issued by %q, is not trusted (%w); give its authority's certificate with --tls-ca FILE", address, leaf.Issuer, failure.Err)
}

// handshakeRefused explains a connection with TLS that the server ended before
// its first answer. It is nil if TLS does not explain that.
func (a *access) handshakeRefused(address string, err error) error {
	switch asked := a.askedForCertificate.Load(); {
	case asked && !a.hasCertificate:
		return fmt.Errorf("%s wants a client certificate; give --tls-cert FILE and --tls-key FILE", address)
	case asked:
		return fmt.Errorf("%s refused the client certificate (%s); give --tls-cert one that is valid now, from an authority in the broker's truststore", address, cause(err))
	case isAlert(err):
		return fmt.Errorf("%s refused the TLS handshake (%s); the broker's log says why", address, cause(err))
	}
	return nil
}

func needsTLS(address string) error {
	return fmt.Errorf("%s wants TLS; add --tls, or --tls-ca FILE if the system does not trust its certificate", address)
}

func lacksTLS(address string) error {
	return fmt.Errorf("%s does not use TLS; give the address of a port that does, or turn TLS off with --tls=false", address)
}

// speaksTLS tries a handshake, which need not succeed to tell.
func speaksTLS(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil || isAlert(err) || untrusted(address, err) != nil
}

// isAlert reports whether a peer sent a TLS alert, for which package tls has no type.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

// unanswered reports whether err leaves nothing to find out about the other end.
func unanswered(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() || failedToDial(err) || errors.Is(err, context.Canceled)
}

func failedToDial(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// checkNoLogin keeps a password out of the errors that quote an address.
func checkNoLogin(flag, address string) error {
	if strings.Contains(address, "@") {
		return fmt.Errorf("%s takes no user or password; give %s", flag, loginOptions)
	}
	return nil
}
