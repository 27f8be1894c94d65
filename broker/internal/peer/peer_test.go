package peer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var secret = []byte("of the cluster")

// A server stands in for a broker.
type server struct {
	Client
	t        *testing.T
	address  Target
	accepted atomic.Int32
	closed   chan struct{} // has a value for each connection that has ended
}

// serve answers each payload with the bytes that reply returns, and hangs up if told to.
func serve(t *testing.T, reply func(payload string) (answer []byte, hangUp bool)) *server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &server{Client: Client{Secret: secret}, t: t, address: Target{Address: listener.Addr().String()}, closed: make(chan struct{}, 2*maxOpen)}
	var running sync.WaitGroup
	t.Cleanup(func() { s.Close(); _ = listener.Close(); running.Wait() })
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.accepted.Add(1)
			running.Go(func() {
				converse(conn, &Host{Secret: secret}, reply)
				s.closed <- struct{}{}
			})
		}
	})
	return s
}

func converse(conn net.Conn, host *Host, reply func(string) ([]byte, bool)) {
	defer conn.Close()
	const header = 11 + len("firn-peer") // of a request, with its client id
	for size := uint32(0); binary.Read(conn, binary.BigEndian, &size) == nil; {
		frame, req := make([]byte, size), kmsg.EnvelopeRequest{}
		if _, err := io.ReadFull(conn, frame); err != nil || req.ReadFrom(frame[header:]) != nil {
			return
		}
		var answer []byte
		var hangUp bool
		if host.Known() {
			answer, hangUp = reply(string(req.RequestData))
		} else if proof, err := host.Meet(req.RequestData); err == nil {
			answer = echo(string(proof))
		} else {
			return
		}
		if _, err := conn.Write(answer); err != nil || hangUp {
			return
		}
	}
}

func framed(body []byte) []byte {
	return append(append(binary.BigEndian.AppendUint32(nil, uint32(len(body)+5)), 0, 0, 0, 0, 0), body...)
}

func echo(payload string) []byte {
	return framed((&kmsg.EnvelopeResponse{ResponseData: []byte(payload)}).AppendTo(nil))
}

func (s *server) expectEcho(payload string) {
	s.t.Helper()
	if resp, err := s.Ask(s.t.Context(), s.address, []byte(payload)); err != nil || string(resp.ResponseData) != payload {
		s.t.Errorf("%q is answered with %+v, %v", payload, resp, err)
	}
}

func (s *server) expectAccepted(want int32) {
	s.t.Helper()
	if got := s.accepted.Load(); got != want {
		s.t.Errorf("%d connections were made, want %d", got, want)
	}
}

func TestQuestionsInTurnShareAConnection(t *testing.T) {
	s := serve(t, func(payload string) ([]byte, bool) { return echo(payload), false })
	s.expectEcho("a")
	s.expectEcho(strings.Repeat("b", 1<<20))
	s.expectEcho("")
	s.expectAccepted(1)
}

func TestNoQuestionWaitsForAnotherAndFewConnectionsAreKept(t *testing.T) {
	const questions = maxIdle + 8
	var waves [2]sync.WaitGroup // of questions that are answered once all have arrived
	s := serve(t, func(payload string) ([]byte, bool) {
		wave := &waves[payload[0]-'0']
		wave.Done()
		wave.Wait()
		return echo(payload), false
	})
	for wave := range waves {
		waves[wave].Add(questions)
		var asking sync.WaitGroup
		for i := range questions {
			asking.Go(func() { s.expectEcho(fmt.Sprint(wave, i)) })
		}
		asking.Wait()
	}
	s.expectAccepted(2*questions - maxIdle)
}

func TestAConnectionThatWasClosedWhileIdleIsReplaced(t *testing.T) {
	s := serve(t, func(payload string) ([]byte, bool) { return echo(payload), true })
	s.expectEcho("a")
	<-s.closed
	s.expectEcho("b")
	s.expectAccepted(2)
}

func TestALateAnswerIsNotTakenForTheNextQuestions(t *testing.T) {
	errImpatient, late := errors.New("impatient"), make(chan struct{})
	ctx, giveUp := context.WithCancelCause(t.Context())
	s := serve(t, func(payload string) ([]byte, bool) {
		if payload == "slow" {
			giveUp(errImpatient)
			<-late
		}
		return echo(payload), false
	})
	if _, err := s.Ask(ctx, s.address, []byte("slow")); !errors.Is(err, errImpatient) {
		t.Errorf("got the error %v", err)
	}
	close(late)
	s.expectEcho("next")
}

func TestRubbishIsAnErrorAndIsNotAskedForAgain(t *testing.T) {
	stranger := echo("a")
	stranger[7] = 1 // the correlation id
	for rubbish, want := range map[string]string{
		"":                                     "hung up",
		"HTTP/1.1 400 Bad Request\r\n\r\n":     "as a broker does",
		"\x00\x00\x00\x04\x00\x00\x00\x00\x00": "as a broker does",
		"\xff\xff\xff\xff\x00\x00\x00\x00\x00": "as a broker does",
		string(stranger):                       "as a broker does",
		string(framed([]byte{0x7f})):           "as a broker does",
		string(echo("cut short")[:12]):         "EOF",
	} {
		s := serve(t, func(string) ([]byte, bool) { return []byte(rubbish), true })
		if _, err := s.Ask(t.Context(), s.address, []byte("a")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives the error %v", rubbish, err)
		}
		s.expectAccepted(1)
	}
}
