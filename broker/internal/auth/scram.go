package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/firnlog/firn/internal/catalog"
)

// This is the server's side of RFC 5802. It is not a library's because librdkafka
// before 2.6.1 sends its own nonce twice, and signs it so. That is harmless, and
// xdg-go/scram cannot be made to accept it.

const (
	scramName      = `(?:[^\x00,=]|=2C|=3D)+`
	scramNonce     = `[\x21-\x2b\x2d-\x7e]+`
	scramExtension = `(?:,[a-zA-Z]+=[^\x00,]+)*`
)

var (
	// Channel binding is not offered, so a client that demands it does not match.
	clientFirst = regexp.MustCompile(`^([ny],(?:a=(` + scramName + `))?,)(n=(` + scramName + `),r=(` + scramNonce + `)(` + scramExtension + `))$`)
	clientFinal = regexp.MustCompile(`^(c=([^,]+),r=(` + scramNonce + `)` + scramExtension + `),p=([^,]+)$`)

	unescapeName = strings.NewReplacer("=2C", ",", "=3D", "=")
	toBase64     = base64.StdEncoding.EncodeToString
)

type scramExchange struct {
	guard *Guard
	hash  scramHash

	// These are set by the first step.
	user, header, clientNonce, nonce, transcript string
	challenged                                   catalog.Credential
}

func (x *scramExchange) step(_ context.Context, token []byte) (answer []byte, principal string, err error) {
	if x.nonce == "" {
		answer, err = x.challenge(string(token))
		return answer, "", err
	}
	if answer, err = x.verify(string(token)); err != nil {
		return nil, "", err
	}
	return answer, userPrefix + x.user, nil
}

func (x *scramExchange) challenge(token string) ([]byte, error) {
	m := clientFirst.FindStringSubmatch(token)
	if m == nil {
		return nil, errToken
	}
	header, authorization, bare, name, nonce, extensions := m[1], m[2], m[3], m[4], m[5], m[6]
	switch {
	case authorization != "" && authorization != name:
		return nil, errImpersonation
	case strings.Contains(extensions, ",tokenauth=true"):
		return nil, errors.New("there are no delegation tokens")
	}
	x.user, x.header, x.clientNonce, x.nonce = unescapeName.Replace(name), header, nonce, nonce+rand.Text()
	x.challenged = x.guard.credential(x.user, x.hash)
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", x.nonce, toBase64(x.challenged.Salt), x.challenged.Iterations)
	x.transcript = bare + "," + challenge + ","
	return []byte(challenge), nil
}

func (x *scramExchange) verify(token string) ([]byte, error) {
	m := clientFinal.FindStringSubmatch(token)
	if m == nil {
		return nil, errToken
	}
	signed, binding, nonce := x.transcript+m[1], m[2], m[3]
	key, err := base64.StdEncoding.DecodeString(m[4])
	if err != nil || len(key) != x.hash.new().Size() || binding != toBase64([]byte(x.header)) || nonce != x.nonce && nonce != x.clientNonce+x.nonce {
		return nil, errToken
	}
	// Read again, since the user may have been deleted between the steps.
	c := x.guard.credential(x.user, x.hash)
	if x.guard.IsSuperuser(x.user) {
		c = x.challenged // only its salt can have changed
	}
	subtle.XORBytes(key, key, x.hash.mac(c.StoredKey, signed))
	if !hmac.Equal(x.hash.sum(key), c.StoredKey) {
		return nil, ErrPassword
	}
	return []byte("v=" + toBase64(x.hash.mac(c.ServerKey, signed))), nil
}
