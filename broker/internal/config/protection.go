package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/internal/credential"
	"github.com/firnlog/firn/internal/kafkaconf"
	"github.com/firnlog/firn/internal/setting"
)

// A scope reads the settings of one listener, whose own beat the broker's.
type scope struct {
	*security
	prefix string
}

func (s scope) own(base string) (text, name string) { return s.get(s.prefix+base, base) }

// list returns the items of a setting, or the usual ones if it has none.
func (s scope) list(base string, usual ...string) (items []string, name string) {
	text, name := s.own(base)
	v, _ := setting.List.Parse(text) // any text is a list
	if items = slices.DeleteFunc(v.List, func(item string) bool { return item == "" }); len(items) == 0 {
		return usual, name
	}
	return items, name
}

func (s scope) sasl() (*auth.SASL, error) {
	usual := auth.Mechanisms
	if s.values["sasl.kerberos.service.name"] != "" {
		usual = []string{"GSSAPI"} // Kafka's default, which this file relies on
	}
	mechanisms, name := s.list("sasl.enabled.mechanisms", usual...)
	c := &auth.SASL{Passwords: map[string]string{}}
	for _, mechanism := range mechanisms {
		if mechanism = strings.ToUpper(mechanism); !slices.Contains(auth.Mechanisms, mechanism) {
			return nil, fmt.Errorf("%s has %q, and Firn has only %s", name, mechanism, strings.Join(auth.Mechanisms, ", "))
		}
		c.Mechanisms = append(c.Mechanisms, mechanism)
		prefix := s.prefix + strings.ToLower(mechanism) + "."
		if err := cmp.Or(s.readUsers(c, prefix), s.readSession(c, prefix)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (s scope) readUsers(c *auth.SASL, prefix string) error {
	text, name := s.get(prefix+"sasl.jaas.config", s.prefix+"sasl.jaas.config", "sasl.jaas.config")
	if text == "" {
		return nil
	}
	login, err := credential.ParseJAAS(text)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if login.Module != "PlainLoginModule" && login.Module != "ScramLoginModule" {
		return fmt.Errorf("%s names neither PlainLoginModule nor ScramLoginModule, and Firn runs no Java", name)
	}
	for option, password := range login.Options {
		if user, ok := strings.CutPrefix(option, "user_"); ok && strings.HasSuffix(prefix, ".plain.") {
			c.Passwords[user] = password
		}
	}
	return nil
}

// readSession keeps the shortest of the mechanisms' sessions.
func (s scope) readSession(c *auth.SASL, prefix string) error {
	const base = "connections.max.reauth.ms"
	text, name := s.get(prefix+base, s.prefix+base, base)
	v, err := setting.Long(0).Parse(cmp.Or(text, "0"))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if limit := duration(v); limit > 0 && (c.MaxSession == 0 || limit < c.MaxSession) {
		c.MaxSession = limit
	}
	return nil
}

func (s scope) tls(withSASL bool) (*auth.TLS, error) {
	for _, base := range []string{"ssl.keystore.type", "ssl.truststore.type"} {
		if kind, name := s.own(base); kind != "" && !strings.EqualFold(kind, "PEM") {
			return nil, fmt.Errorf("%s is %q, and Firn reads only PEM; convert the store with keytool and openssl", name, kind)
		}
	}
	c := &auth.TLS{
		Chain: s.pem("ssl.keystore.certificate.chain", "ssl.certificate.location", "ssl.keystore.location"),
		Key:   s.pem("ssl.keystore.key", "ssl.key.location", "ssl.keystore.location"),
		Trust: s.pem("ssl.truststore.certificates", "ssl.truststore.location"),
	}
	if !c.Chain.Given() || !c.Key.Given() {
		return nil, errors.New("it needs a certificate and its key; set ssl.keystore.location, or ssl.certificate.location and ssl.key.location")
	}
	text, name := s.own("ssl.principal.mapping.rules")
	var err error
	if c.Rules, err = auth.ParseRules(text); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return c, cmp.Or(s.readClientAuth(c, withSASL), s.readVersions(c), s.readCiphers(c))
}

// pem takes the first of the settings that the listener has, or else that the broker has.
func (s scope) pem(bases ...string) (p credential.Source) {
	for _, prefix := range []string{s.prefix, ""} {
		for _, base := range bases {
			switch text, name := s.get(prefix + base); {
			case text == "" || p.Given():
			case strings.HasSuffix(name, ".location"):
				p = credential.Source{Setting: name, Path: text}
			default:
				p = credential.Source{Setting: name, Text: text}
			}
		}
	}
	return p
}

// readClientAuth follows Kafka, where the broker's setting passes over a listener with SASL.
func (s scope) readClientAuth(c *auth.TLS, withSASL bool) error {
	text, name := s.get(s.prefix + "ssl.client.auth")
	if !withSASL {
		text, name = s.own("ssl.client.auth")
	}
	switch strings.ToLower(text) {
	case "", "none":
		return nil
	case "requested":
		c.ClientAuth = tls.VerifyClientCertIfGiven
	case "required":
		c.ClientAuth = tls.RequireAndVerifyClientCert
	default:
		return fmt.Errorf("%s is %q; want none, requested or required", name, text)
	}
	if !c.Trust.Given() {
		return fmt.Errorf("%s needs ssl.truststore.location, with the authorities that sign your clients' certificates", name)
	}
	return nil
}

func (s scope) readVersions(c *auth.TLS) error {
	versions, name := s.list("ssl.enabled.protocols", "TLSv1.2", "TLSv1.3")
	c.MinVersion, c.MaxVersion = kafkaconf.TLSVersions(versions)
	if c.MinVersion > c.MaxVersion {
		return fmt.Errorf("%s has neither TLSv1.2 nor TLSv1.3, and Firn speaks no other", name)
	}
	return nil
}

// readCiphers leaves out the suites that Go lacks or thinks weak. It cannot choose
// among those of TLS 1.3.
func (s scope) readCiphers(c *auth.TLS) error {
	wanted, name := s.list("ssl.cipher.suites")
	if wanted == nil {
		return nil
	}
	var modern, missing []string
	for _, suite := range tls.CipherSuites() {
		switch listed, isModern := slices.Contains(wanted, suite.Name), slices.Contains(suite.SupportedVersions, tls.VersionTLS13); {
		case isModern && listed:
			modern = append(modern, suite.Name)
		case isModern:
			missing = append(missing, suite.Name)
		case listed:
			c.CipherSuites = append(c.CipherSuites, suite.ID)
		}
	}
	if modern == nil {
		c.MaxVersion = tls.VersionTLS12
	} else if missing != nil && c.MaxVersion == tls.VersionTLS13 {
		return fmt.Errorf("%s must have all of the suites of TLS 1.3 or none; add %s", name, strings.Join(missing, " and "))
	}
	if c.CipherSuites == nil {
		c.MinVersion = tls.VersionTLS13
	}
	if c.MinVersion > c.MaxVersion {
		return fmt.Errorf("%s has no suite that Firn offers in ssl.enabled.protocols", name)
	}
	return nil
}
