package auth

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
)

// Protection is what a port asks of those who connect. The zero value asks nothing.
type Protection struct {
	TLS  *TLS
	SASL *SASL
}

// Protocol returns Kafka's name for it.
func (p Protection) Protocol() string {
	protocol := "PLAINTEXT"
	if p.TLS != nil {
		protocol = "SSL"
	}
	if p.SASL != nil {
		return "SASL_" + protocol
	}
	return protocol
}

// NeedsCertificate reports whether every client must show one.
func (p Protection) NeedsCertificate() bool {
	return p.TLS != nil && p.TLS.ClientAuth == tls.RequireAndVerifyClientCert
}

// Authenticates reports whether it keeps out those who cannot prove who they are.
func (p Protection) Authenticates() bool { return p.SASL != nil || p.NeedsCertificate() }

// A Door lets clients into one port. It is safe for concurrent use.
type Door struct {
	Protection
	guard *Guard
	keys  *keyring // nil for plaintext
}

// Door reads the files that p names.
func (g *Guard) Door(p Protection, logger *slog.Logger) (d *Door, err error) {
	d = &Door{Protection: p, guard: g}
	if p.TLS != nil {
		d.keys, err = newKeyring(p.TLS, logger)
	}
	return d, err
}

// ServerTLS returns the config of the port, which follows its files, or nil for plaintext.
func (d *Door) ServerTLS() *tls.Config { return d.serverTLS(false) }

// LenientTLS is ServerTLS for a port that serves something to those who show no
// certificate. One that is shown is still verified.
func (d *Door) LenientTLS() *tls.Config { return d.serverTLS(true) }

func (d *Door) serverTLS(lenient bool) *tls.Config {
	if d.keys == nil {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		c := d.keys.current()
		if lenient && d.NeedsCertificate() {
			c = c.Clone()
			c.ClientAuth = tls.VerifyClientCertIfGiven
		}
		return c, nil
	}}
}

// Certificate returns the port's own, or an empty one for plaintext.
func (d *Door) Certificate() *tls.Certificate {
	if d.keys == nil {
		return &tls.Certificate{}
	}
	return &d.keys.current().Certificates[0]
}

// Identify returns who is at the other end of a connection, before any SASL. state
// is nil for plaintext. Where there is SASL, a certificate only opens the way to it.
func (d *Door) Identify(address string, state *tls.ConnectionState) (Caller, error) {
	from, _ := netip.ParseAddrPort(address) // what has none matches only the ACLs for every host
	c := Caller{Principal: Anonymous, Host: from.Addr().Unmap().WithZone("")}
	if d.SASL != nil || state == nil || len(state.VerifiedChains) == 0 {
		return c, nil
	}
	name, err := d.TLS.Rules.nameOf(state.VerifiedChains[0][0])
	if c.Principal = userPrefix + name; d.guard.IsSuperuser(name) && !slices.Contains(d.guard.config.SuperUsers, c.Principal) {
		return c, fmt.Errorf("the certificate names the superuser; list %s in super.users if that is meant", c.Principal)
	}
	return c, err
}
