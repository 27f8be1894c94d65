package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/internal/credential"
	"github.com/firnlog/firn/internal/setting"
)

const listenerPrefix = "listener.name."

// Both of Kafka's own authorizers have the ACLs that Firn has.
var authorizers = []string{"org.apache.kafka.metadata.authorizer.StandardAuthorizer", "kafka.security.authorizer.AclAuthorizer"}

// plugins name Java classes that would decide who gets in, or what they may do. Each
// has the end of the name of Kafka's own class, if there is one.
var plugins = map[string]string{
	"principal.builder.class":            ".DefaultKafkaPrincipalBuilder",
	"sasl.server.callback.handler.class": "",
	"ssl.engine.factory.class":           ".DefaultSslEngineFactory",
	"security.providers":                 "",
	"create.topic.policy.class.name":     "",
	"alter.config.policy.class.name":     "",
}

// placeholder is what one of Kafka's config providers would fill in. Taken as it
// stands, it would be a password that anyone who has seen the file can guess.
var placeholder = regexp.MustCompile(`\$\{[^}]*:[^}]*}`)

// A security reads the settings that protect the broker, and notes which it has used.
type security struct {
	values map[string]string
	used   map[string]bool
}

// get returns the value of the first of names that has one, and that name, or else
// the last. An empty value, such as a template leaves, does not undo a later one.
func (x *security) get(names ...string) (text, name string) {
	for _, name := range names {
		x.used[name] = true
	}
	for _, name = range names {
		if text = strings.TrimSpace(x.values[name]); text != "" {
			return text, name
		}
	}
	return "", name
}

// readSecurity gives each listener its protection, and returns the security
// settings that apply to none.
func (s *Settings) readSecurity(values map[string]string) (unused []string, err error) {
	x := &security{values, map[string]bool{}}
	for _, l := range s.Listeners {
		if err := s.protect(l, x); err != nil {
			return nil, err
		}
	}
	if err := s.readAccess(x); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if x.used[name] && placeholder.MatchString(values[name]) {
			return nil, fmt.Errorf("%s has a ${...} placeholder, and Firn has no config providers to fill that in", name)
		} else if x.used[name] {
			continue
		}
		if err := s.checkUnused(name, strings.TrimSpace(values[name])); err != nil {
			return nil, err
		}
		if strings.HasPrefix(name, listenerPrefix) || slices.ContainsFunc(securityTable, func(r row) bool { return r.name == name }) {
			unused = append(unused, name)
		}
	}
	return unused, nil
}

func (s *Settings) protect(l *Listener, x *security) (err error) {
	protocol, _ := s.protocol(l.Name)
	if !slices.Contains([]string{plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return fmt.Errorf("the listener %s has no known protocol; add %[1]s:PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL to listener.security.protocol.map", l.Name)
	}
	own := scope{x, listenerPrefix + strings.ToLower(l.Name) + "."}
	if strings.HasPrefix(protocol, "SASL_") {
		l.SASL, err = own.sasl()
	}
	if err == nil && strings.HasSuffix(protocol, "SSL") {
		l.TLS, err = own.tls(l.SASL != nil)
	}
	if err != nil {
		return fmt.Errorf("the listener %s uses %s: %w", l.Name, protocol, err)
	}
	return nil
}

func (s *Settings) readAccess(x *security) (err error) {
	a := &s.Auth
	if class, name := x.get("authorizer.class.name"); class != "" {
		if !slices.Contains(authorizers, class) {
			return fmt.Errorf("%s is %q, and Firn runs no Java; for Kafka's ACLs, use %s", name, class, authorizers[0])
		}
		_, unlisted := x.get("allow.everyone.if.no.acl.found")
		a.Enforce, a.AllowUnlisted = true, s.given[unlisted].Bool
		supers, _ := x.get("super.users")
		for principal := range strings.SplitSeq(supers, ";") {
			if principal = strings.TrimSpace(principal); strings.HasPrefix(principal, "User:") && !strings.Contains(principal, ",User:") {
				a.SuperUsers = append(a.SuperUsers, principal)
			} else if principal != "" {
				return fmt.Errorf("super.users has %q; write User:NAME, with semicolons between", principal)
			}
		}
	}
	if !slices.ContainsFunc(s.Listeners, func(l *Listener) bool { return l.SASL != nil }) {
		return nil
	}
	x.get("superuser.name")
	a.SuperuserPassword, _ = x.get("superuser.password")
	path, name := x.get("superuser.password.file")
	switch {
	case path != "" && a.SuperuserPassword != "":
		return errors.New("the superuser has both a password and a password file; give one")
	case path != "":
		if a.SuperuserPassword, err = credential.ReadPassword(path); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if a.Superuser == "" || "User:"+a.Superuser == auth.Anonymous {
		return fmt.Errorf("superuser.name cannot be %q", a.Superuser)
	}
	for _, l := range s.Listeners {
		if l.SASL != nil && l.SASL.Passwords[a.Superuser] != "" && a.SuperuserPassword != "" {
			return fmt.Errorf("sasl.jaas.config has the user %q, who is the superuser too; choose another superuser.name", a.Superuser)
		}
	}
	return nil
}

// checkUnused refuses a setting whose loss would leave the broker less protected
// than its operator thinks.
func (s *Settings) checkUnused(name, text string) error {
	base := name
	if strings.HasPrefix(name, listenerPrefix) {
		var served bool
		var err error
		if base, served, err = s.unprefixed(name); err != nil || !served {
			return err
		}
	}
	if own, isPlugin := plugins[base]; isPlugin && text != "" && (own == "" || !strings.HasSuffix(text, own)) {
		return fmt.Errorf("%s is set, and Firn runs no Java, so it would serve without that; remove the setting if you can do without", name)
	}
	// Beside listeners that are spelt out, these are leftovers that Kafka passes over
	// too. Without any, whoever set them expects them to protect the broker.
	leftover := len(s.given["listeners"].List) > 0
	hasTLS := slices.ContainsFunc(s.Listeners, func(l *Listener) bool { return l.TLS != nil })
	switch off, need := needs(base); {
	case need == "" || text == "" || strings.EqualFold(text, off):
		return nil
	case name == "ssl.client.auth" && hasTLS:
		return errors.New("ssl.client.auth does not apply to a listener with SASL; write listener.name.NAME.ssl.client.auth")
	case !leftover || strings.HasPrefix(base, "superuser.") || base == "ssl.client.auth" && base != name:
		return fmt.Errorf("%s is set, and protects nothing without %s; add that, or remove the setting", name, need)
	}
	return nil
}

// needs returns what a setting has no effect without, and its value that asks for nothing.
func needs(name string) (off, need string) {
	switch name {
	case "allow.everyone.if.no.acl.found":
		return "true", "authorizer.class.name"
	case "super.users":
		return "", "authorizer.class.name"
	case "ssl.client.auth", "ssl.keystore.location", "ssl.keystore.key", "ssl.key.location":
		return "none", "an SSL or SASL_SSL listener in listeners"
	case "sasl.enabled.mechanisms", "sasl.jaas.config", "superuser.password", "superuser.password.file":
		return "", "a SASL_SSL or SASL_PLAINTEXT listener in listeners"
	}
	return "", ""
}

// unprefixed returns the setting that listener.name.NAME.[MECHANISM.]SETTING is a
// form of, and whether that listener is served.
func (s *Settings) unprefixed(name string) (base string, served bool, err error) {
	listener, base, _ := strings.Cut(strings.TrimPrefix(name, listenerPrefix), ".")
	upper := strings.ToUpper(listener)
	_, mapped := s.protocol(upper)
	switch {
	case s.listener(listener) == nil && (mapped || s.isController(upper)):
		return base, false, nil
	case s.listener(listener) == nil:
		return "", false, fmt.Errorf("%s is for the listener %s, which is not in listeners", quoteName(name), upper)
	case listener != strings.ToLower(listener):
		return "", false, fmt.Errorf("%s would have no effect; write the listener's name in small letters there", quoteName(name))
	}
	known := knownNames()
	mechanism, rest, _ := strings.Cut(base, ".")
	if slices.Contains([]string{"plain", "scram-sha-256", "scram-sha-512", "gssapi", "oauthbearer"}, mechanism) {
		base = rest
	}
	if _, ok := known[base]; !ok {
		return "", false, fmt.Errorf("unknown setting %s: the nearest ending is %s", quoteName(name), setting.Nearest(base, slices.Sorted(maps.Keys(known))))
	}
	return base, true, nil
}
