package config

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"

	"github.com/firnlog/firn/internal/setting"
)

// securityTable has the settings that readSecurity reads. Those of TLS and SASL may
// also be given for one listener, after listener.name.NAME.
var securityTable = []row{
	{"ssl.keystore.location", setting.String, "", "A PEM file with the key and the chain of certificates. It is read again when it changes.", nil},
	{"ssl.certificate.location", setting.String, "", "A PEM file with the chain alone, as an alternative.", nil},
	{"ssl.key.location", setting.String, "", "A PEM file with the key alone.", nil},
	{"ssl.keystore.certificate.chain", setting.String, "", "The chain itself, in PEM, as an alternative.", nil},
	{"ssl.keystore.key", setting.String, "", "The key itself, in PEM.", nil},
	{"ssl.keystore.type", setting.String, "PEM", "Only PEM is read.", nil},
	{"ssl.client.auth", setting.String, "none", "Whether a client must show a certificate: none, requested or required.", nil},
	{"ssl.truststore.location", setting.String, "", "A PEM file of the authorities that sign clients' certificates. It is read again when it changes.", nil},
	{"ssl.truststore.certificates", setting.String, "", "Those certificates themselves, as an alternative.", nil},
	{"ssl.truststore.type", setting.String, "PEM", "Only PEM is read.", nil},
	{"ssl.principal.mapping.rules", setting.String, "DEFAULT", "How the subject of a certificate becomes a user's name.", nil},
	{"ssl.enabled.protocols", setting.List, "TLSv1.2,TLSv1.3", "The versions of TLS. Older ones are never spoken.", nil},
	{"ssl.cipher.suites", setting.List, "", "The cipher suites, with all of those of TLS 1.3 or none. Unset, they are Go's.", nil},
	{"sasl.enabled.mechanisms", setting.List, "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "The ways to log in.", nil},
	{"sasl.jaas.config", setting.String, "", "A PlainLoginModule, whose user_NAME options are further users for PLAIN.", nil},
	{"connections.max.reauth.ms", setting.Long(0), "0", "How long a SASL login lasts before the client must log in again. 0 is for ever.", nil},
	{"superuser.name", setting.String, "admin", "The first user, who may do everything.", func(s *Settings, v setting.Value) { s.Auth.Superuser = v.Text }},
	{"superuser.password.file", setting.String, "", "A file that holds that user's password. The flag is --superuser-password-file.", nil},
	{"superuser.password", setting.String, "", "The password itself, as an alternative. The variable is FIRN_SUPERUSER_PASSWORD.", nil},
	{"authorizer.class.name", setting.String, "", "Kafka's StandardAuthorizer or AclAuthorizer, by its full name, turns the ACLs on.", nil},
	{"super.users", setting.String, "", "Other principals that may do everything, with semicolons between.", nil},
	{"allow.everyone.if.no.acl.found", setting.Bool, "false", "Whether everyone may use a resource that no ACL names.", nil},
}

// addressLimits is a list of ADDRESS:COUNT.
var addressLimits = setting.List.Where(func(v setting.Value) error {
	_, err := parseAddressLimits(v.List)
	return err
})

func parseAddressLimits(items []string) (map[netip.Addr]int, error) {
	limits := map[netip.Addr]int{}
	for _, item := range items {
		colon := strings.LastIndex(item, ":")
		addr, addrErr := netip.ParseAddr(strings.Trim(item[:max(colon, 0)], "[] "))
		n, err := strconv.ParseUint(strings.TrimSpace(item[colon+1:]), 10, 31)
		if addrErr != nil || err != nil {
			return nil, errors.New("want ADDRESS:COUNT with commas between, such as 10.0.0.5:200, and no host names")
		}
		limits[addr.Unmap()] = int(n)
	}
	return limits, nil
}
