package credential

import (
	"maps"
	"testing"
)

func TestJAASIsReadAsJavaReadsIt(t *testing.T) {
	const plain = "org.apache.kafka.common.security.plain.PlainLoginModule"
	for text, want := range map[string]map[string]string{
		plain + ` required;`: {},
		plain + ` required username="alice" password="a b;c=d";`:               {"username": "alice", "password": "a b;c=d"},
		plain + " REQUIRED\r\n\tusername = alice\r\n\tpassword = 'x\"y' ;\r\n": {"username": "alice", "password": `x"y`},
		`PlainLoginModule optional password="q\"\\n\té\é" user_bob.b-1="" ;`:   {"password": "q\"\\n\téé", "user_bob.b-1": ""},
		plain + ` required user_alice="one"user_bob="two" "user_c d"="three";`: {"user_alice": "one", "user_bob": "two", "user_c d": "three"},
	} {
		if got, err := ParseJAAS(text); err != nil || got.Module != "PlainLoginModule" || !maps.Equal(got.Options, want) {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func TestBadJAASIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, text := range []string{
		"",
		secret,
		`Module password="` + secret + `";`,
		`Module required password="` + secret + `"`,
		`Module required password="` + secret + `;`,
		`Module required password=a ` + secret + `;`,
		`Module required password=;`,
		`Module required; Other required password="` + secret + `";`,
		`KafkaClient { Module required password="` + secret + `"; };`,
	} {
		_, err := ParseJAAS(text)
		refused(t, text, err, "want one login module")
	}
}
