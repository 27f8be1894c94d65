package peer

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"net"
	"slices"
)

// A connection opens with two Envelopes, in which each side proves that it knows the
// cluster's secret, and so that it can read the bucket:
//
//	caller: its nonce      host: its nonce, and its proof
//	caller: its proof      host: nothing
//
// A proof covers its side's role, both nonces and, with TLS, a value that only the two
// ends of that very session have. So it can be neither replayed nor relayed.

const (
	nonceBytes           = 32
	callerRole, hostRole = "firn caller", "firn host"
)

// ErrStranger means that the other side has not proved that it is of this cluster.
var ErrStranger = errors.New("it is no broker of this cluster")

func newNonce() []byte {
	nonce := make([]byte, nonceBytes)
	_, _ = rand.Read(nonce) // never fails
	return nonce
}

// prove takes a nil state for plaintext.
func prove(secret []byte, role string, nonces []byte, state *tls.ConnectionState) (_ []byte, err error) {
	var session []byte
	if state != nil {
		if session, err = state.ExportKeyingMaterial("EXPORTER-firn-peer", nil, sha256.Size); err != nil {
			return nil, err
		}
	}
	mac := hmac.New(sha256.New, secret)
	mac.Write(slices.Concat([]byte(role), nonces, session))
	return mac.Sum(nil), nil
}

func check(proof, secret []byte, role string, nonces []byte, state *tls.ConnectionState) error {
	want, err := prove(secret, role, nonces, state)
	if err == nil && (len(secret) == 0 || !hmac.Equal(proof, want)) {
		return ErrStranger
	}
	return err
}

// introduce opens a connection from the caller's side.
func (c *Client) introduce(ctx context.Context, conn net.Conn) error {
	var state *tls.ConnectionState
	if secure, ok := conn.(*tls.Conn); ok {
		if err := secure.HandshakeContext(ctx); err != nil {
			return err
		}
		state = new(secure.ConnectionState())
	}
	nonces := newNonce()
	resp, err := exchange(ctx, conn, nonces, maxIntroductionBytes)
	if err != nil {
		return err
	}
	if resp.ErrorCode != 0 || len(resp.ResponseData) < nonceBytes {
		return ErrStranger
	}
	nonces = append(nonces, resp.ResponseData[:nonceBytes]...)
	if err := check(resp.ResponseData[nonceBytes:], c.Secret, hostRole, nonces, state); err != nil {
		return err
	}
	proof, err := prove(c.Secret, callerRole, nonces, state)
	if err != nil {
		return err
	}
	if resp, err = exchange(ctx, conn, proof, maxIntroductionBytes); err == nil && resp.ErrorCode != 0 {
		return ErrStranger
	}
	return err
}

// A Host is the side of one connection that was called.
type Host struct {
	Secret []byte
	TLS    *tls.ConnectionState // nil for plaintext

	nonces []byte
	known  bool
}

// Known reports whether the caller has proved that it is a broker. Until then its
// payloads are for Meet.
func (h *Host) Known() bool { return h.known }

// Meet answers one payload of the introduction. After an error the connection must end.
func (h *Host) Meet(payload []byte) ([]byte, error) {
	if h.nonces != nil {
		err := check(payload, h.Secret, callerRole, h.nonces, h.TLS)
		h.known = err == nil
		return nil, err
	}
	if len(payload) != nonceBytes {
		return nil, ErrStranger
	}
	h.nonces = slices.Concat(payload, newNonce())
	proof, err := prove(h.Secret, hostRole, h.nonces, h.TLS)
	return slices.Concat(h.nonces[nonceBytes:], proof), err
}
