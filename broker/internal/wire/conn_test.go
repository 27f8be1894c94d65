package wire

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
)

func TestPipelinedRequestsAreHandledAtOnceAndAnsweredInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled atomic.Int32
		gates := []gate{make(gate), make(gate), make(gate)}
		c := serve(t, Options{}, gatedProduce(&handled, func(n int32) gate { return gates[n] })).dial()
		req := produce(9, 1, nil)
		c.Send(req, req, req)
		synctest.Wait()
		if handled.Load() != 3 {
			t.Fatalf("%d of 3 were handled while the first answer waited", handled.Load())
		}

		close(gates[2])
		close(gates[0])
		c.Receive(req.ResponseKind()) // not held back by the second
		close(gates[1])
		c.Receive(req.ResponseKind())
		c.Receive(req.ResponseKind())
	})
}

func TestOtherRequestsWaitForPipelinedAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var produced, fetched atomic.Int32
		durable := make(gate)
		fetch := Handle(4, 18, func(context.Context, *Request, *kmsg.FetchRequest) (Reply, error) {
			fetched.Add(1)
			return Reply{Body: kmsg.NewPtrFetchResponse()}, nil
		})
		c := serve(t, Options{}, fetch, gatedProduce(&produced, func(int32) gate { return durable })).dial()
		first, second := produce(9, 1, nil), &kmsg.FetchRequest{Version: 4}
		c.Send(first, second)
		synctest.Wait()
		if fetched.Load() != 0 {
			t.Fatal("the fetch overtook the produce")
		}
		close(durable)
		c.Receive(first.ResponseKind())
		c.Receive(second.ResponseKind())
	})
}

func TestAConnectionIsNotReadWhileTooMuchIsUnanswered(t *testing.T) {
	for name, tc := range map[string]struct{ partitions, want int }{
		"many requests":   {1, maxQueued},
		"many partitions": {maxQueuedEntries / 4, 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var handled atomic.Int32
				durable := make(gate)
				c := serve(t, Options{}, gatedProduce(&handled, func(int32) gate { return durable })).dial()
				reqs := slices.Repeat([]kmsg.Request{produce(9, tc.partitions, nil)}, tc.want+10)
				go c.Send(reqs...)
				synctest.Wait()
				if got := int(handled.Load()); got != tc.want {
					t.Errorf("%d were handled, want %d", got, tc.want)
				}
				close(durable)
				for _, req := range reqs {
					c.Receive(req.ResponseKind())
				}
			})
		})
	}
}

func TestARefusalClosesTheConnectionAfterEarlierAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		durable := make(gate)
		api := Handle(0, 13, func(_ context.Context, _ *Request, req *kmsg.ProduceRequest) (Reply, error) {
			if req.Acks == 0 {
				return Reply{}, errors.New("no")
			}
			return Reply{Body: req.ResponseKind(), Pending: durable}, nil
		})
		api.Pipelined = true
		c := serve(t, Options{}, api).dial()
		good := &kmsg.ProduceRequest{Version: 9, Acks: -1}
		c.Send(good, &kmsg.ProduceRequest{Version: 9}, good)
		synctest.Wait()
		close(durable)
		c.Receive(good.ResponseKind())
		c.ExpectClosed()
	})
}

// longWait serves Fetch by waiting for an hour or the end of its context.
func longWait(waiting *atomic.Int32) API {
	return Handle(4, 18, func(ctx context.Context, r *Request, req *kmsg.FetchRequest) (Reply, error) {
		waiting.Add(1)
		defer waiting.Add(-1)
		r.WillWait()
		select {
		case <-ctx.Done():
		case <-time.After(time.Hour):
		}
		return Reply{Body: req.ResponseKind()}, nil
	})
}

func TestAClientThatLeavesEndsItsLongWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waiting atomic.Int32
		c := serve(t, Options{}, longWait(&waiting)).dial()
		c.Send(&kmsg.FetchRequest{Version: 4})
		c.Send(ping())
		synctest.Wait()
		if waiting.Load() != 1 {
			t.Fatal("another request ended the wait")
		}
		c.Close()
		synctest.Wait()
		if waiting.Load() != 0 {
			t.Fatal("the handler still waits")
		}
	})
}

func TestALongWaitIsNotIdlenessAndLosesNoLaterRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waiting atomic.Int32
		c := serve(t, Options{MaxIdle: time.Minute}, longWait(&waiting)).dial()
		fetch := &kmsg.FetchRequest{Version: 4}
		c.Send(fetch)
		c.Send(ping())
		time.Sleep(time.Hour - time.Second)
		synctest.Wait()
		if waiting.Load() != 1 {
			t.Fatal("the wait was cut short")
		}
		c.Receive(fetch.ResponseKind())
		c.Receive(ping().ResponseKind())
		expectServed(t, c)
	})
}

func TestAnIdleConnectionIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, Options{MaxIdle: 10 * time.Second})
		silent, stuck, busy := s.dial(), s.dial(), s.dial()
		stuck.SendBytes(wiretest.Frame(ping(), 1)[:15])
		for range 3 {
			time.Sleep(9 * time.Second)
			expectServed(t, busy)
		}
		silent.ExpectClosed()
		stuck.ExpectClosed()
	})
}

func TestConnectionsOverTheLimitAreClosedUntilOneLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, Options{MaxConnections: 2})
		first, second := s.dial(), s.dial()
		s.dial().ExpectClosed()
		expectServed(t, second)
		first.Close()
		synctest.Wait()
		expectServed(t, s.dial())
	})
}

func TestCloseAnswersWhatWasHandled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled, waiting atomic.Int32
		durable := make(gate)
		s := serve(t, Options{}, longWait(&waiting), gatedProduce(&handled, func(int32) gate { return durable }))
		producer, consumer, idle := s.dial(), s.dial(), s.dial()
		req, fetch := produce(9, 1, nil), &kmsg.FetchRequest{Version: 4}
		producer.Send(req)
		consumer.Send(fetch)
		synctest.Wait()

		go s.Close(t.Context())
		idle.ExpectClosed()
		consumer.Receive(fetch.ResponseKind())
		consumer.ExpectClosed()
		close(durable)
		producer.Receive(req.ResponseKind())
		producer.ExpectClosed()
	})
}

func TestCloseCutsWhatIsLeftWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled atomic.Int32
		s := serve(t, Options{}, gatedProduce(&handled, func(int32) gate { return nil }))
		neverDurable, neverReads := s.dial(), s.dial()
		neverDurable.Send(produce(9, 1, nil))
		neverReads.Send(ping())
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s.Close(ctx)
		neverDurable.ExpectClosed()
		neverReads.ExpectClosed()
	})
}
