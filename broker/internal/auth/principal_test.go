package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
	"testing"
)

// certificateOf takes types and values in turn, in the order in which they are spelt.
func certificateOf(t testing.TB, attributes ...string) *x509.Certificate {
	types := map[string]asn1.ObjectIdentifier{
		"CN": {2, 5, 4, 3}, "O": {2, 5, 4, 10}, "OU": {2, 5, 4, 11}, "serial": {2, 5, 4, 5}, "DC": {0, 9, 2342, 19200300, 100, 1, 25},
	}
	var subject pkix.RDNSequence
	for pair := range slices.Chunk(attributes, 2) {
		subject = slices.Insert(subject, 0, pkix.RelativeDistinguishedNameSET{{Type: types[pair[0]], Value: pair[1]}})
	}
	raw, err := asn1.Marshal(subject)
	if err != nil {
		t.Fatal(err)
	}
	return &x509.Certificate{RawSubject: raw}
}

func TestASubjectIsSpeltAsJavaDoes(t *testing.T) {
	for want, attributes := range map[string][]string{
		"O=Firn,OU=b,OU=a,CN=ada":   {"O", "Firn", "OU", "b", "OU", "a", "CN", "ada"},
		"CN=é,DC=example":           {"CN", "é", "DC", "example"},
		`CN=\ a\,O\=Firn\+\\\ ,O=b`: {"CN", ` a,O=Firn+\ `, "O", "b"}, // which must not pass for two attributes
		"2.5.4.5=#130137":           {"serial", "7"},
	} {
		if got, err := Rules(nil).nameOf(certificateOf(t, attributes...)); got != want || err != nil {
			t.Errorf("got %q, want %q: %v", got, want, err)
		}
	}
	if name, err := Rules(nil).nameOf(certificateOf(t)); err == nil {
		t.Errorf("an empty subject is %q", name)
	}
}

func TestTheFirstRuleThatMatchesTheWholeSubjectNamesTheUser(t *testing.T) {
	cert := certificateOf(t, "CN", "Ada", "OU", "a/b")
	for text, want := range map[string]string{
		"DEFAULT":                               "CN=Ada,OU=a/b",
		`RULE:^CN=(.*?),OU=(.*)$/$1at$2/`:       "Adaata/b",
		`RULE:CN=(A)/no/, RULE:CN=(.*),.*/$1/L`: "ada",
		`RULE:CN=(.*),OU=a\/b/\$$1/U,DEFAULT`:   "$ADA",
		`RULE:CN=Bob.*/bob/ , DEFAULT`:          "CN=Ada,OU=a/b",
		`RULE:CN=Ada|nothing/no/`:               "",
	} {
		rules, err := ParseRules(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if got, err := rules.nameOf(cert); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"default", "RULE:a/b", "RULE:(/b/", "RULE:a)|(b/c/", "RULE:a/b/X", "RULE:(?=a)/b/"} {
		if _, err := ParseRules(text); err == nil {
			t.Errorf("%s is taken", text)
		}
	}
}
