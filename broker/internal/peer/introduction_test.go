package peer

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/firnlog/firn/internal/testkit/certs"
)

// listenTLS calls serve with each connection, once its handshake is over.
func listenTLS(t *testing.T, serve func(*tls.Conn)) Target {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certs.New(t).Issue("broker").Certificate}})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); running.Wait() })
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if secure := conn.(*tls.Conn); secure.Handshake() == nil {
				serve(secure)
			}
			_ = conn.Close()
		}
	})
	return Target{Address: listener.Addr().String(), TLS: true}
}

func hostOf(t *testing.T, secret []byte) Target {
	return listenTLS(t, func(conn *tls.Conn) {
		converse(conn, &Host{Secret: secret, TLS: new(conn.ConnectionState())}, func(payload string) ([]byte, bool) { return echo(payload), true })
	})
}

func askWith(t *testing.T, secret []byte, to Target) error {
	c := &Client{Secret: secret}
	defer c.Close()
	_, err := c.Ask(t.Context(), to, []byte("a question"))
	return err
}

func TestOnlyTheSameSecretMakesTwoBrokersKnownToEachOther(t *testing.T) {
	if err := askWith(t, secret, hostOf(t, secret)); err != nil {
		t.Error(err)
	}
	for _, secrets := range [][2][]byte{{secret, []byte("other")}, {nil, nil}} {
		if err := askWith(t, secrets[0], hostOf(t, secrets[1])); !errors.Is(err, ErrStranger) {
			t.Errorf("with %q: %v", secrets, err)
		}
	}
}

// The caller checks no certificate, so this is all that keeps a TLS session private.
func TestAnIntroductionCannotBeRelayedThroughAnotherTLSSession(t *testing.T) {
	host := hostOf(t, secret)
	relay := listenTLS(t, func(caller *tls.Conn) {
		onward, err := tls.Dial("tcp", host.Address, &tls.Config{InsecureSkipVerify: true})
		if err != nil {
			t.Error(err)
			return
		}
		var copying sync.WaitGroup
		for _, ends := range [][2]net.Conn{{caller, onward}, {onward, caller}} {
			copying.Go(func() { _, _ = io.Copy(ends[0], ends[1]); _ = ends[0].Close() })
		}
		copying.Wait()
	})
	if err := askWith(t, secret, relay); !errors.Is(err, ErrStranger) {
		t.Errorf("got %v", err)
	}
}

func TestAProofCanBeNeitherReplayedNorReflected(t *testing.T) {
	hello, first := newNonce(), &Host{Secret: secret}
	answer, _ := first.Meet(hello)
	proof, _ := prove(secret, callerRole, append(hello, answer[:nonceBytes]...), nil)
	if _, err := first.Meet(proof); err != nil || !first.Known() {
		t.Fatal(err)
	}
	for name, forge := range map[string]func(answer []byte) []byte{
		"replayed":  func([]byte) []byte { return proof },
		"reflected": func(answer []byte) []byte { return answer[nonceBytes:] },
	} {
		host := &Host{Secret: secret}
		answer, _ := host.Meet(hello)
		if _, err := host.Meet(forge(answer)); err == nil || host.Known() {
			t.Errorf("a %s proof is taken", name)
		}
	}
}
