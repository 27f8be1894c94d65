package objectstore_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

// onFakeClock runs a scenario with the real patience against a scripted store.
func onFakeClock(t *testing.T, store func(*http.Request) (*http.Response, error), scenario func(*testing.T, objectstore.Bucket)) {
	b, _ := proxiedFake(t)
	objectstore.SetHTTP(b, store)
	synctest.Test(t, func(t *testing.T) { scenario(t, b) })
}

func reply(status int, body io.Reader) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{"Etag": {`"1"`}}, Body: io.NopCloser(body), ContentLength: -1}
}

func TestAMinuteOf503IsBackedOffFromAndThenAllRecovers(t *testing.T) {
	const writers = 32
	var recovery time.Time
	var refused atomic.Int32
	store := func(r *http.Request) (*http.Response, error) {
		answer := s3proxy.Fault{Status: http.StatusOK}
		switch {
		case time.Now().Before(recovery):
			refused.Add(1)
			answer = slowDown
		case r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "manifest"):
			answer = s3proxy.Error(http.StatusNotFound, "NoSuchKey")
		}
		return reply(answer.Status, strings.NewReader(answer.Body)), nil
	}
	onFakeClock(t, store, func(t *testing.T, b objectstore.Bucket) {
		recovery = time.Now().Add(time.Minute)
		var g errgroup.Group
		for range writers / 2 {
			g.Go(func() error {
				_, err := objectstore.Record{Key: "manifest"}.Swap(t.Context(), b, nil)
				return err
			})
			// This caller has no back-off of its own, so it shows the bucket's.
			g.Go(func() error {
				for time.Now().Before(recovery) {
					start := time.Now()
					if tryGet(t, b, "k") != nil && time.Since(start) < time.Second {
						return errors.New("a call failed without backing off")
					}
				}
				return tryGet(t, b, "k")
			})
		}
		succeeds(t, g.Wait())
	})
	// The SDK's retry tokens would have been spent after a hundred.
	if perSecond := float64(refused.Load()) / writers / 60; refused.Load() < 1000 || perSecond > 4 {
		t.Fatalf("%d requests were refused, %.1f a second from each caller", refused.Load(), perSecond)
	}
}

// trickle gives one byte every five seconds.
type trickle struct{ io.Reader }

func (r trickle) Read(p []byte) (int, error) {
	time.Sleep(5 * time.Second)
	return r.Reader.Read(p[:1])
}

func TestASlowTransferThatKeepsMovingHasNotStalled(t *testing.T) {
	var stored []byte
	store := func(r *http.Request) (_ *http.Response, err error) {
		if r.Method == http.MethodPut {
			stored, err = io.ReadAll(trickle{r.Body})
			return reply(http.StatusOK, http.NoBody), errors.Join(err, r.Context().Err())
		}
		return reply(http.StatusOK, io.MultiReader(trickle{strings.NewReader(string(stored))}, endUnlessCanceled{r})), nil
	}
	onFakeClock(t, store, func(t *testing.T, b objectstore.Bucket) {
		put(t, b, "k", noise(100), always)
		holds(t, b, "k", noise(100))
	})
}

func TestASlowCallerIsNotAStalledStream(t *testing.T) {
	requests := 0
	store := func(r *http.Request) (*http.Response, error) {
		requests++
		answer := reply(http.StatusPartialContent, io.MultiReader(strings.NewReader("a"), endUnlessCanceled{r}, strings.NewReader("b")))
		answer.Header.Set("Content-Range", "bytes 0-1/2")
		return answer, nil
	}
	onFakeClock(t, store, func(t *testing.T, b objectstore.Bucket) {
		for _, err := range b.Stream(t.Context(), "k", 0, []int64{1, 1}) {
			succeeds(t, err)
			time.Sleep(time.Hour)
		}
		if requests != 1 {
			t.Fatalf("the stream took %d requests", requests)
		}
	})
}

type endUnlessCanceled struct{ r *http.Request }

func (e endUnlessCanceled) Read([]byte) (int, error) { return 0, cmp.Or(e.r.Context().Err(), io.EOF) }

func TestAnUploadThatTheStoreStopsTakingIsGivenUp(t *testing.T) {
	attempts := 0
	store := func(r *http.Request) (*http.Response, error) {
		attempts++
		_, _ = r.Body.Read(make([]byte, 10))
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	onFakeClock(t, store, func(t *testing.T, b objectstore.Bucket) {
		err := tryPut(t, b, "k", noise(100), always)
		failsSaying(t, err, "stalled")
		if attempts != 2 || errors.Is(err, context.Canceled) {
			t.Fatalf("%d attempts ended in %v", attempts, err)
		}
	})
}

func TestACanceledWriteWaitsBrieflyForAStoreThatHasAllOfIt(t *testing.T) {
	const size, canceledAt = 100, time.Second
	for name, c := range map[string]struct {
		cond           objectstore.Condition
		taken          int
		answersAt, end time.Duration
		want           error
	}{
		"which answers":             {always, size, 2 * time.Second, 2 * time.Second, nil},
		"which hangs":               {always, size, time.Hour, 3 * time.Second, context.Canceled},
		"and not for one with less": {always, size - 1, time.Hour, canceledAt, context.Canceled},
		"unless it has a condition": {objectstore.Condition{Absent: true}, size, time.Hour, canceledAt, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			taken := 0
			store := func(r *http.Request) (*http.Response, error) {
				n, _ := io.ReadFull(r.Body, make([]byte, c.taken))
				select {
				case <-time.After(c.answersAt):
				case <-r.Context().Done():
				}
				more, _ := io.ReadAll(r.Body) // as a transport may, before it notices
				taken += n + len(more)
				return reply(http.StatusOK, http.NoBody), r.Context().Err()
			}
			onFakeClock(t, store, func(t *testing.T, b objectstore.Bucket) {
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(canceledAt, cancel)
				began := time.Now()
				_, err := b.Put(ctx, "k", objectstore.Bytes(noise(size)), c.cond)
				if !errors.Is(err, c.want) || time.Since(began) != c.end || taken != c.taken {
					t.Fatalf("after %v the store has taken %d bytes, and the error is %v", time.Since(began), taken, err)
				}
			})
		})
	}
}

func TestAStoreThatIsTooSlowForALargeDeleteIsSentSmallerOnes(t *testing.T) {
	const perKey = 100 * time.Millisecond
	var deleted atomic.Int32
	store := func(r *http.Request) (*http.Response, error) {
		body, _ := io.ReadAll(r.Body)
		keys := strings.Count(string(body), "<Key>")
		select {
		case <-time.After(time.Duration(keys) * perKey):
			deleted.Add(int32(keys))
			answer := strings.NewReplacer("<Delete ", "<DeleteResult ", "</Delete>", "</DeleteResult>", "Object>", "Deleted>").Replace(string(body))
			return reply(http.StatusOK, strings.NewReader(answer)), nil
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
	onFakeClock(t, store, func(t *testing.T, b objectstore.Bucket) {
		var keys []string
		for i := range 600 {
			keys = append(keys, strconv.Itoa(i))
		}
		if err := b.Delete(t.Context(), keys...); err == nil {
			t.Fatal("a delete that takes a minute was waited for")
		}
		if err := b.Delete(t.Context(), keys...); err != nil || deleted.Load() != 600 {
			t.Fatalf("the next one deleted %d keys: %v", deleted.Load(), err)
		}
	})
}

// net/http closes a connection, and so cuts its answer, if this last copy fails.
func TestABodyThatWasSentWholeEndsCleanlyAfterItsAnswerHasBegun(t *testing.T) {
	var bodies []io.Reader
	store := func(r *http.Request) (*http.Response, error) {
		bodies = append(bodies, r.Body)
		_, err := io.CopyN(io.Discard, r.Body, r.ContentLength)
		return reply(http.StatusOK, strings.NewReader(confirmOnly("a").Body)), err
	}
	onFakeClock(t, store, func(t *testing.T, b objectstore.Bucket) {
		succeeds(t, tryPut(t, b, "a", text("a"), always))
		succeeds(t, tryPut(t, b, "a", text("a"), absent))
		succeeds(t, b.Delete(t.Context(), "a"))
	})
	if len(bodies) != 3 {
		t.Fatalf("%d requests were sent", len(bodies))
	}
	for _, body := range bodies {
		_, err := io.Copy(io.Discard, body)
		succeeds(t, err)
	}
}
