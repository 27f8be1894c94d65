package auth

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/catalog"
)

const salt = "pepper"

// doorOf returns a door that knows ada by SCRAM-SHA-256, and bob by its own list.
func doorOf(t testing.TB) (*Door, *catalog.Catalog) {
	g, c := guardOf(t, Config{})
	credential, err := hashes[0].derive("ada", "pw", []byte(salt), minIterations)
	if err != nil {
		t.Fatal(err)
	}
	_ = c.EditAccess(func(a *catalog.Access) { a.Credentials = append(a.Credentials, credential) })
	d, _ := g.Door(Protection{SASL: &SASL{Mechanisms: Mechanisms, Passwords: map[string]string{"bob": "listed", "blank": ""}}}, quiet)
	return d, c
}

// scramLogin is a client that lets edit change its final message before it signs that.
func scramLogin(t *testing.T, d *Door, edit func(final string) string) (principal string, err error) {
	step, h := d.Begin(scram256), hashes[0]
	challenge, _, err := step(t.Context(), []byte("n,,n=ada,r=mine"))
	if err != nil {
		t.Fatal(err)
	}
	fields := strings.Split(string(challenge), ",")
	final := edit("c=biws," + fields[0])
	told, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(fields[1], "s="))
	salted, _ := pbkdf2.Key(sha256.New, "pw", told, minIterations, sha256.Size)
	proof := h.mac(salted, "Client Key")
	subtle.XORBytes(proof, proof, h.mac(h.sum(proof), "n=ada,r=mine,"+string(challenge)+","+final))
	_, principal, err = step(t.Context(), []byte(final+",p="+base64.StdEncoding.EncodeToString(proof)))
	return principal, err
}

func TestSCRAMTakesOnlyItsOwnNonceAndBinding(t *testing.T) {
	d, c := doorOf(t)
	for name, tc := range map[string]struct {
		edit func(string) string
		want error
	}{
		"as it should be":       {func(s string) string { return s }, nil},
		"as old librdkafka has": {func(s string) string { return strings.Replace(s, "r=", "r=mine", 1) }, nil},
		"another nonce":         {func(string) string { return "c=biws,r=mine" }, errToken},
		"another binding":       {func(s string) string { return strings.Replace(s, "biws", "eSws", 1) }, errToken},
	} {
		if principal, err := scramLogin(t, d, tc.edit); !errors.Is(err, tc.want) || (principal == "User:ada") != (err == nil) {
			t.Errorf("%s: %q, %v", name, principal, err)
		}
	}
	_, err := scramLogin(t, d, func(s string) string {
		_ = c.EditAccess(func(a *catalog.Access) { a.Credentials = nil })
		return s
	})
	if !errors.Is(err, ErrPassword) {
		t.Errorf("a user who was deleted between the steps gets %v", err)
	}
}

// challengeOf returns the salt and the iterations that a user is told.
func challengeOf(t *testing.T, d *Door, h scramHash, user string) string {
	challenge, _, err := d.Begin(h.name)(t.Context(), []byte("n,,n="+user+",r=x"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.SplitN(string(challenge), ",", 2)[1]
}

func TestAnUnknownUserIsChallengedLikeAKnownOneByEveryBroker(t *testing.T) {
	d, c := doorOf(t)
	other, _ := doorOf(t)
	other.guard.Attach(func() *catalog.Catalog { return c })
	_ = c.EditAccess(func(a *catalog.Access) { a.Credentials[0].Iterations = 8192 })
	h := hashes[0]
	known, unknown := challengeOf(t, d, h, "ada"), challengeOf(t, d, h, "nobody")
	if unknown != challengeOf(t, other, h, "nobody") || unknown == challengeOf(t, d, h, "else") || len(unknown) != len(known) || !strings.HasSuffix(unknown, ",i=8192") {
		t.Errorf("a user gets %s, and nobody %s", known, unknown)
	}
}

func TestTheSuperuserIsChallengedLikeAnUnknownUser(t *testing.T) {
	d, c := doorOf(t)
	g, _ := guardOf(t, Config{Superuser: "admin", SuperuserPassword: "pw"})
	g.Attach(func() *catalog.Catalog { return c })
	super, _ := g.Door(Protection{SASL: &SASL{Mechanisms: Mechanisms}}, quiet)
	for _, iterations := range []int32{minIterations, 8192} {
		_ = c.EditAccess(func(a *catalog.Access) { a.Credentials[0].Iterations = iterations })
		for _, h := range hashes {
			if got, want := challengeOf(t, super, h, "admin"), challengeOf(t, d, h, "admin"); got != want {
				t.Errorf("by %s the superuser gets %s, and an unknown user of that name %s", h.name, got, want)
			}
		}
		if !g.knows(t.Context(), "admin", "pw") || g.knows(t.Context(), "admin", "other") {
			t.Errorf("with %d iterations, the superuser's password is not told from another", iterations)
		}
	}
}

func TestTheSuperuserLogsInThoughItsSaltChangesBetweenTheSteps(t *testing.T) {
	g, c := guardOf(t, Config{Superuser: "ada", SuperuserPassword: "pw"})
	d, _ := g.Door(Protection{SASL: &SASL{Mechanisms: Mechanisms}}, quiet)
	principal, err := scramLogin(t, d, func(final string) string {
		first, _ := hashes[0].derive("bob", "other", []byte(salt), 8192)
		_ = c.EditAccess(func(a *catalog.Access) { a.Credentials = append(a.Credentials, first) })
		return final
	})
	if principal != "User:ada" {
		t.Errorf("%q, %v", principal, err)
	}
}

func TestPlain(t *testing.T) {
	d, _ := doorOf(t)
	for token, want := range map[string]error{
		"\x00ada\x00pw": nil, "ada\x00ada\x00pw": nil, "\x00bob\x00listed": nil,
		"\x00ada\x00listed": ErrPassword, "\x00bob\x00pw": ErrPassword, "\x00blank\x00": ErrPassword, "\x00\x00": ErrPassword,
		"admin\x00ada\x00pw": errImpersonation, "ada\x00pw": errToken, "\x00ada\x00pw\x00": errToken,
	} {
		if _, principal, err := d.Begin(plain)(t.Context(), []byte(token)); !errors.Is(err, want) || (principal != "") != (err == nil) {
			t.Errorf("%q: %q, %v", token, principal, err)
		}
	}
}

// FuzzLogin covers all that a client can say before it has proved anything, and the
// rules that are applied to that.
func FuzzLogin(f *testing.F) {
	d, _ := doorOf(f)
	subject := certificateOf(f, "CN", "a,b", "DC", "example").RawSubject
	f.Add([]byte("n,,n=ada,r=x"), "c=biws,r=NONCE,p="+toBase64(make([]byte, 32)), subject, "RULE:^CN=(.*?),.*$/$1x/L,DEFAULT")
	f.Add([]byte("y,a=a=2Cb,n=a=2Cb,r=x,tokenauth=false"), "c=,r=xNONCE,a=b,p=", subject[:5], `RULE:a\/b/\$0/`)
	f.Fuzz(func(t *testing.T, first []byte, final string, subject []byte, rules string) {
		step := d.Begin(scram256)
		challenge, principal, err := step(t.Context(), first)
		if err == nil && principal == "" {
			nonce, _, _ := strings.Cut(string(challenge[2:]), ",")
			_, principal, err = step(t.Context(), []byte(strings.Replace(final, "NONCE", nonce, 1)))
		}
		if err == nil || principal != "" {
			t.Fatalf("%q is let in with no password", principal)
		}
		cert := certificateOf(t)
		cert.RawSubject = subject
		if parsed, err := ParseRules(rules); err == nil {
			_, _ = parsed.nameOf(cert)
		}
	})
}
