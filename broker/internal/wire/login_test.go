package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
)

// serveStrangers takes SaslAuthenticate for a login if it says "right", and after
// SaslHandshake, one bare token of the same.
func serveStrangers(t *testing.T, o Options) testServer {
	check := func(p *Peer, token []byte) error {
		if string(token) != "right" {
			return ErrLogin
		}
		p.Stranger, p.OnToken = false, nil
		return nil
	}
	authenticate := Handle(0, 0, func(_ context.Context, r *Request, req *kmsg.SASLAuthenticateRequest) (Reply, error) {
		return Reply{Body: req.ResponseKind(), Last: check(r.Peer, req.SASLAuthBytes)}, nil
	})
	handshake := Handle(0, 0, func(_ context.Context, r *Request, req *kmsg.SASLHandshakeRequest) (Reply, error) {
		r.Peer.OnToken = func(_ context.Context, token []byte) ([]byte, error) { return []byte("welcome"), check(r.Peer, token) }
		return Reply{Body: req.ResponseKind()}, nil
	})
	return serveWith(t, Listener{Greet: func(p *Peer) error { p.Stranger = true; return nil }}, o, authenticate, handshake, compare(nil))
}

func logIn(c *wiretest.Conn, password string) *wiretest.Conn {
	wiretest.Ask[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(password)})
	synctest.Wait()
	return c
}

func TestAStrangerHasLittleTimeAndRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStrangers(t, Options{MaxLoginTime: 10 * time.Second})
		known, chatty, greedy := logIn(s.dial(), "right"), s.dial(), s.dial()
		sendInBackground(greedy, produceFrame(MaxStrangerBytes))
		if s.open() != 2 {
			t.Error("a stranger's large request was taken")
		}
		time.Sleep(9 * time.Second)
		expectServed(t, chatty)
		time.Sleep(time.Second)
		chatty.ExpectClosed()
		wiretest.Ask[*kmsg.ProduceResponse](known, produce(9, 1, make([]byte, MaxStrangerBytes)))
	})
}

func TestALastReplyIsSentBeforeItsConnectionCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { logIn(serveStrangers(t, Options{}).dial(), "wrong").ExpectClosed() })
}

func TestBareTokensGoToOnToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStrangers(t, Options{MaxLoginTime: time.Second})
		offer := func(size int, token string) *wiretest.Conn {
			c := s.dial()
			wiretest.Ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{})
			c.SendBytes(append(binary.BigEndian.AppendUint32(nil, uint32(size)), token...))
			return c
		}
		offer(5, "wrong").ExpectClosed()
		if offer(MaxStrangerBytes+1, "long"); s.open() != 0 {
			t.Error("a token over the limit is awaited")
		}
		c, answer := offer(5, "right"), make([]byte, sizeBytes+len("welcome"))
		if _, err := io.ReadFull(c, answer); err != nil || string(answer) != "\x00\x00\x00\x07welcome" {
			t.Fatalf("the answer is %q, %v", answer, err)
		}
		time.Sleep(time.Minute)
		if expectServed(t, c); s.usage() != (usage{}) {
			t.Errorf("tokens still hold %+v", s.usage())
		}
	})
}

func TestAGreetingOrTheScreenMayRefuse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		serveWith(t, Listener{Greet: func(*Peer) error { return ErrLogin }}, Options{}).dial().ExpectClosed()

		c := serve(t, Options{Screen: func(r *Request) error {
			if r.Key == kmsg.Produce {
				return errors.New("no")
			}
			return nil
		}}, compare(nil)).dial()
		expectServed(t, c)
		c.SendBytes(produceFrame(kib)[:prefixBytes]) // the body is not waited for
		c.ExpectClosed()
	})
}

func TestEachAddressHasItsLimitOfConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, Options{MaxConnectionsFrom: func(a netip.Addr) int { return int(a.As4()[3]) - 1 }})
		s.dialFrom(1).ExpectClosed()
		first := s.dialFrom(2)
		s.dialFrom(2).ExpectClosed()
		expectServed(t, s.dialFrom(3))
		expectServed(t, s.dialFrom(3))
		first.Close()
		synctest.Wait()
		expectServed(t, s.dialFrom(2))
	})
}

func TestStrangersGiveWayToNewcomersAndUsersNeverDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStrangers(t, Options{MaxConnections: 4})
		arrive := func(host byte) *wiretest.Conn {
			defer synctest.Wait()
			return s.dialFrom(host)
		}
		user, oldest, second, third := logIn(arrive(1), "right"), arrive(9), arrive(9), arrive(9)
		arrive(9).ExpectClosed() // those of its own address have only just come

		newcomer := arrive(2)
		oldest.ExpectClosed()
		arrive(9).ExpectClosed() // and cannot take the place back
		logIn(newcomer, "right")

		time.Sleep(strangerTime)
		logIn(arrive(9), "right")
		second.ExpectClosed()
		logIn(third, "right")
		time.Sleep(time.Hour)
		arrive(3).ExpectClosed()
		expectServed(t, user)
	})
}

func TestStrangersAreBoundedWhateverTheRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStrangers(t, Options{})
		for range maxStrangers + 10 {
			s.dialFrom(9)
		}
		if n := s.open(); n != maxStrangers {
			t.Errorf("%d are open", n)
		}
		expectServed(t, logIn(s.dialFrom(1), "right"))
	})
}
