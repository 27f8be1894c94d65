package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A guard is a setting that asks for security, unless it is empty or off.
type guard struct {
	name, off, feature string
	// dormant marks what Kafka applies only to a TLS or SASL listener. Beside
	// listeners that are spelt out as plaintext it is a leftover; without
	// them, whoever set it expects it to protect the broker.
	dormant bool
}

var guards = []guard{
	{name: "authorizer.class.name", feature: "authorizer"},
	{name: "security.inter.broker.protocol", off: plaintext, feature: "TLS or SASL"},
	{name: "security.protocol", off: plaintext, feature: "TLS or SASL"},
	{name: "allow.everyone.if.no.acl.found", off: "true", feature: "authorizer", dormant: true},
	{name: "super.users", feature: "authorizer", dormant: true},
	{name: "ssl.client.auth", off: "none", feature: "TLS", dormant: true},
	{name: "ssl.keystore.location", feature: "TLS", dormant: true},
	{name: "ssl.keystore.key", feature: "TLS", dormant: true},
	{name: "sasl.enabled.mechanisms", feature: "SASL", dormant: true},
	{name: "sasl.jaas.config", feature: "SASL", dormant: true},
}

// checkSecurity refuses settings that would leave the broker less protected
// than they say. The listeners' own protocols are checked as they are read.
func checkSecurity(values map[string]string) error {
	hasListeners := strings.TrimSpace(values["listeners"]) != ""
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text := strings.TrimSpace(values[name])
		for _, g := range guards {
			// The suffix finds listener.name.NAME.ssl.client.auth and the like.
			applies := name == g.name || strings.HasPrefix(name, "listener.name.") && strings.HasSuffix(name, "."+g.name)
			if applies && text != "" && !strings.EqualFold(text, g.off) && (!g.dormant || !hasListeners) {
				return unsupported(name+" is set", g.feature)
			}
		}
	}
	return nil
}

func unsupported(what, feature string) error {
	return fmt.Errorf("%s, but Firn has no %s and would serve anyone who can connect; remove it only if the network is trusted", what, feature)
}
