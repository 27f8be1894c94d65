package wire

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
)

const kib, mib = 1 << 10, 1 << 20

// sendInBackground is for a request that the server may not take at once, or at all.
func sendInBackground(c *wiretest.Conn, frame []byte) { go func() { _, _ = c.Write(frame) }() }

func produceFrame(size int) []byte { return wiretest.Frame(produce(9, 1, make([]byte, size)), 1) }

// timeToProduce returns how long a new connection takes over one request.
func (s testServer) timeToProduce(size int) time.Duration {
	began := time.Now()
	wiretest.Ask[*kmsg.ProduceResponse](s.dial(), produce(9, 1, make([]byte, size)))
	return time.Since(began)
}

func (s testServer) usage() usage {
	synctest.Wait()
	return s.budget.usage()
}

// heldProduce serves Produce once a gate opens, and holds its request until then.
func heldProduce(handling *atomic.Int32, open gate) API {
	return Handle(0, 13, func(ctx context.Context, _ *Request, req *kmsg.ProduceRequest) (Reply, error) {
		if len(req.Topics[0].Partitions[0].Records) > kib {
			handling.Add(1)
			open.Finish(ctx)
		}
		return Reply{Body: req.ResponseKind()}, nil
	})
}

// listing serves ListGroups with an answer of some size.
func listing(size int, before func()) API {
	resp := &kmsg.ListGroupsResponse{Groups: slices.Repeat([]kmsg.ListGroupsResponseGroup{{Group: strings.Repeat("g", kib)}}, size/kib)}
	return Handle(0, 0, func(context.Context, *Request, *kmsg.ListGroupsRequest) (Reply, error) {
		before()
		return Reply{Body: new(*resp)}, nil
	})
}

func TestRequestsAreNotReadWhileTheBudgetIsFullAndSmallOnesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients, budget = 40, 8 * mib
		var handling atomic.Int32
		open := make(gate)
		s := serve(t, Options{MemoryBytes: budget}, heldProduce(&handling, open))
		var all sync.WaitGroup
		for range clients {
			c := s.dial()
			all.Go(func() { wiretest.Ask[*kmsg.ProduceResponse](c, produce(9, 1, make([]byte, 900*kib))) })
		}
		if u := s.usage(); u.bytes > budget || u.waiting == 0 || handling.Load() > budget/mib {
			t.Errorf("%d are being handled, with %+v", handling.Load(), u)
		}
		if took := s.timeToProduce(100); took > 0 {
			t.Errorf("a small request waited %v", took)
		}
		time.Sleep(10 * grace) // waiting for memory is not being slow
		close(open)
		all.Wait()
		if u := s.usage(); u != (usage{}) {
			t.Errorf("with all answered, %+v", u)
		}
	})
}

func TestRequestsLargerThanTheBudgetAreAllServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients = 10
		s := serve(t, Options{MemoryBytes: mib}, compare(nil))
		var all sync.WaitGroup
		for range clients {
			all.Go(func() { s.timeToProduce(5 * mib) })
		}
		if all.Wait(); s.open() != clients {
			t.Error("some were closed")
		}
	})
}

func TestADeclaredSizeReservesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, Options{MemoryBytes: 256 * mib}, compare(nil))
		s.dial().SendBytes(declaring(100*mib, produceFrame(100)))
		if u := s.usage(); u.bytes != 0 {
			t.Errorf("100 bytes hold %d", u.bytes)
		}
		s.dial().SendBytes(declaring(100*mib, produceFrame(2*kib)))
		if u := s.usage(); u.bytes == 0 || u.bytes > 2*trustFactor*2*kib {
			t.Errorf("2 KiB hold %d", u.bytes)
		}
	})
}

func TestThoseWhoHoldMemoryAndMakeNoProgressAreClosedOnlyWhenOthersWait(t *testing.T) {
	trickle := func(c *wiretest.Conn) {
		frame := produceFrame(900 * kib)
		_, err := c.Write(frame[:800*kib])
		for at := 800 * kib; err == nil; at++ {
			time.Sleep(100 * time.Millisecond)
			_, err = c.Write(frame[at : at+1])
		}
	}
	neverRead := func(req kmsg.Request) func(*wiretest.Conn) {
		return func(c *wiretest.Conn) { _, _ = c.Write(wiretest.Frame(req, 1)) }
	}
	for name, misbehave := range map[string]func(*wiretest.Conn){
		"trickling":               trickle,
		"never reading an answer": neverRead(&kmsg.ListGroupsRequest{}),
		"never reading records":   neverRead(&kmsg.FetchRequest{Version: 4}),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fetch := Handle(4, 4, func(_ context.Context, r *Request, _ *kmsg.FetchRequest) (Reply, error) {
					topics := []kmsg.FetchResponseTopic{{Partitions: make([]kmsg.FetchResponseTopicPartition, 1)}}
					return Reply{Body: &kmsg.FetchResponse{Topics: topics}, Records: []Records{&memRecords{data: make([]byte, mib)}}}, r.Reserve(mib)
				})
				s := serve(t, Options{MemoryBytes: 2 * mib}, compare(nil), listing(900*kib, func() {}), fetch)
				var pests sync.WaitGroup
				add := func() {
					c := s.dial()
					pests.Go(func() { misbehave(c) })
					synctest.Wait()
				}
				add()
				if time.Sleep(time.Minute); s.open() != 1 || s.usage().bytes < 900*kib {
					t.Fatalf("with nobody waiting, %d are open and %+v", s.open(), s.usage())
				}
				for range 3 {
					add()
				}
				if took := s.timeToProduce(900 * kib); took < grace || took > 4*(grace+lookInterval) {
					t.Errorf("a good request took %v", took)
				}
				s.Close(expired())
				pests.Wait()
			})
		})
	}
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestASlowClientThatKeepsThePaceIsServedThoughOthersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, Options{MemoryBytes: mib}, listing(3*mib, func() {}))
		slow, other, req := s.dial(), s.dial(), &kmsg.ListGroupsRequest{}
		slow.Send(req)
		synctest.Wait()
		other.Send(req)
		for range 3 * mib / (256 * kib) { // it holds 4 MiB, and takes a fifth of that a second
			if s.usage().waiting == 0 {
				t.Fatal("nobody waits")
			}
			time.Sleep(300 * time.Millisecond)
			if _, err := io.CopyN(io.Discard, slow, 256*kib); err != nil {
				t.Fatal(err)
			}
		}
		slow.Close()
		other.Receive(req.ResponseKind())
	})
}

func TestAClientThatHasDoneWellPassesACrowdThatHasNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, Options{MemoryBytes: 16 * mib}, compare(nil), listing(900*kib, func() {}))
		good, req := s.dial(), produce(9, 1, make([]byte, 900*kib))
		wiretest.Ask[*kmsg.ProduceResponse](good, req)
		for range 100 {
			s.dial().Send(&kmsg.ListGroupsRequest{})
		}
		began := time.Now()
		if s.usage().waiting == 0 {
			t.Fatal("nobody waits")
		}
		if wiretest.Ask[*kmsg.ProduceResponse](good, req); time.Since(began) > 0 {
			t.Errorf("it waited %v", time.Since(began))
		}
	})
}

func TestLargeAnswersToSmallRequestsAreNotAllBuiltAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var building atomic.Int32
		open := make(gate)
		s := serve(t, Options{MemoryBytes: 8 * mib, AnswerBytes: func(kmsg.Request) int { return mib }}, listing(kib, func() { building.Add(1); <-open }))
		var all sync.WaitGroup
		for range 100 {
			c := s.dial()
			all.Go(func() { wiretest.Ask[*kmsg.ListGroupsResponse](c, &kmsg.ListGroupsRequest{}) })
		}
		if synctest.Wait(); building.Load() > 8 {
			t.Errorf("%d answers of 1 MiB are being built in 8 MiB", building.Load())
		}
		close(open)
		all.Wait()
	})
}

func TestRequestsThatDecodeIntoFarMoreCannotFillTheBudgetWhileTheyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget = 4 * mib
		open := make(gate)
		s := serve(t, Options{MemoryBytes: budget}, compare(nil), Handle(0, 0, func(ctx context.Context, _ *Request, req *kmsg.DeleteGroupsRequest) (Reply, error) {
			open.Finish(ctx)
			return Reply{Body: req.ResponseKind()}, nil
		}))
		frame := wiretest.Frame(&kmsg.DeleteGroupsRequest{Groups: make([]string, 30_000)}, 1)
		for range 100 {
			sendInBackground(s.dial(), frame)
		}
		if n := s.open(); n < 2 || (n-1)*len(frame) > budget/strayShare {
			t.Errorf("%d are open", n)
		}
		if took := s.timeToProduce(len(frame)); took > 0 {
			t.Errorf("a request of the same size waited %v", took)
		}
	})
}

func TestALongWaitIsHurriedOnlyWhenOthersNeedItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		poll := Handle(4, 4, func(ctx context.Context, r *Request, req *kmsg.FetchRequest) (Reply, error) {
			err := r.Reserve(mib)
			ctx, hurry := context.WithCancel(ctx)
			r.OnCrowded(hurry)
			<-ctx.Done()
			return Reply{Body: req.ResponseKind()}, err
		})
		s := serve(t, Options{MemoryBytes: mib}, compare(nil), poll)
		poller, req := s.dial(), &kmsg.FetchRequest{Version: 4}
		poller.Send(req)
		if time.Sleep(time.Minute); s.usage().bytes < mib {
			t.Fatal("it was hurried with nobody waiting")
		}
		if took := s.timeToProduce(900 * kib); took != grace {
			t.Errorf("another request took %v", took)
		}
		poller.Receive(req.ResponseKind())
	})
}

func TestAHandlerThatForgetsItsRequestWaitsWithNoMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		open := make(gate)
		s := serve(t, Options{}, Handle(0, 0, func(ctx context.Context, r *Request, req *kmsg.JoinGroupRequest) (Reply, error) {
			if r.Forget(); req.Protocols != nil {
				t.Error("the body still points into the buffer")
			}
			open.Finish(ctx)
			return Reply{Body: &kmsg.JoinGroupResponse{}}, nil
		}))
		c, req := s.dial(), &kmsg.JoinGroupRequest{Protocols: []kmsg.JoinGroupRequestProtocol{{Metadata: make([]byte, mib)}}}
		if c.Send(req); s.usage().bytes != 0 {
			t.Errorf("it holds %+v", s.usage())
		}
		close(open)
		c.Receive(req.ResponseKind())
	})
}

func TestAllMemoryComesBackHoweverAConnectionEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled atomic.Int32
		durable := make(gate)
		s := serve(t, Options{MemoryBytes: mib}, gatedProduce(&handled, func(int32) gate { return durable }), listing(mib, func() {}))
		list := wiretest.Frame(&kmsg.ListGroupsRequest{}, 1)
		var clients []*wiretest.Conn
		for _, input := range [][]byte{
			slices.Repeat(produceFrame(kib), 3), // queued
			cut(produceFrame(kib), 500),         // malformed
			produceFrame(mib)[:100*kib],         // half read
			list, list, list,                    // being sent, or waiting for memory
		} {
			clients = append(clients, s.dial())
			sendInBackground(clients[len(clients)-1], input)
		}
		if u := s.usage(); u.waiting == 0 {
			t.Fatalf("nobody waits: %+v", u)
		}
		for _, c := range clients {
			c.Close()
		}
		if close(durable); s.open() != 0 || s.usage() != (usage{}) {
			t.Errorf("%d are open, with %+v", s.open(), s.usage())
		}
	})
}

func TestAConnectionKeepsOnlyTheStartOfALongClientID(t *testing.T) {
	r := &Request{Key: kmsg.Metadata, Version: 12, Peer: &Peer{}}
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(strings.Repeat("c", 30*kib))).AppendRequest(nil, ping(), 1)
	if _, err := decode(r, frame[prefixBytes:]); err != nil || len(r.Peer.ClientID) != maxClientIDBytes {
		t.Errorf("it kept %d bytes, and the error is %v", len(r.Peer.ClientID), err)
	}
}
