package objectstore_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

var (
	accessDenied = s3proxy.Error(http.StatusForbidden, "AccessDenied")
	slowDown     = s3proxy.Error(http.StatusServiceUnavailable, "SlowDown")
)

// shortStall is long enough that a busy machine does not look stalled.
const shortStall = 2 * time.Second

func everything(f s3proxy.Fault) func(s3proxy.Request) s3proxy.Fault {
	return func(s3proxy.Request) s3proxy.Fault { return f }
}

// inTurn gives each fault to one request, and passes on the rest.
func inTurn(faults ...s3proxy.Fault) func(s3proxy.Request) s3proxy.Fault {
	var next atomic.Int32
	return func(s3proxy.Request) s3proxy.Fault {
		if i := int(next.Add(1)) - 1; i < len(faults) {
			return faults[i]
		}
		return s3proxy.Fault{}
	}
}

func sent(t *testing.T, proxy *s3proxy.Proxy, method string, want int) {
	t.Helper()
	if got, _ := proxy.Count(method, ""); got != want {
		t.Fatalf("%d %s requests were sent, want %d", got, method, want)
	}
}

func TestASwapWhoseReplyIsLostAndWhoseRetryGets412IsOurs(t *testing.T) {
	for _, lost := range []s3proxy.Fault{s3proxy.LostReply(), {Land: true, Drop: true}} {
		b, proxy := proxiedFake(t)
		first := create(t, b)
		proxy.ResetRequests()
		proxy.Intercept(inTurn(lost))
		second := swap(t, b, first, "second")
		if status := proxy.Requests()[1].Status; status != http.StatusPreconditionFailed {
			t.Fatalf("the retry got %d", status)
		}
		is(t, swap(t, b, second, "third"), 3, "third")
	}
}

func TestAPutThatTimesOutAndLandsAfterTheOldRevisionWasReadIsOurs(t *testing.T) {
	t.Parallel()
	b, proxy := proxiedFake(t)
	first := create(t, b)
	objectstore.SetPatience(b, 1, shortStall)
	proxy.ResetRequests()

	release, landed := make(chan struct{}), make(chan struct{})
	late := s3proxy.Fault{Hold: release, EditReply: func(http.Header) { close(landed) }}
	var puts atomic.Int32
	proxy.Intercept(func(r s3proxy.Request) s3proxy.Fault {
		if r.Method == http.MethodPut {
			switch puts.Add(1) {
			case 1:
				return late
			case 2:
				close(release)
				<-landed
			}
		}
		return s3proxy.Fault{}
	})
	is(t, swap(t, b, first, "second"), 2, "second")
	if r := proxy.Requests(); r[1].Method != http.MethodGet || r[2].Status != http.StatusPreconditionFailed {
		t.Fatalf("the read did not come between the two writes: %+v", r)
	}
	is(t, read(t, b), 2, "second")
}

func TestAConditionalRequestConflictIsTriedAgain(t *testing.T) {
	b, proxy := proxiedFake(t)
	proxy.Intercept(s3proxy.First(2, http.MethodPut, s3proxy.Error(http.StatusConflict, "ConditionalRequestConflict")))
	data := noise(100 << 10)
	put(t, b, "k", data, absent)
	sent(t, proxy, http.MethodPut, 3)
	holds(t, b, "k", data)
}

func TestNoRefusalOrOutageMeansAbsent(t *testing.T) {
	b, proxy := proxiedFake(t)
	objectstore.SetPatience(b, 1, time.Minute)
	calls := func() []error {
		_, err := tryList(t, b, "")
		return []error{err, tryGet(t, b, "k"), b.ReadAt(t.Context(), "k", make([]byte, 1), 0), tryPut(t, b, "k", nil, absent), b.Delete(t.Context(), "k")}
	}
	for _, f := range []s3proxy.Fault{
		slowDown, s3proxy.Error(http.StatusNotFound, "NoSuchBucket"), {Drop: true},
		{Status: http.StatusNotFound, Body: "a proxy has no route"}, {Status: http.StatusNotFound},
		{Status: http.StatusOK, Body: "<html>Please sign in</html>"}, {Status: http.StatusOK},
	} {
		proxy.Intercept(everything(f))
		for _, err := range calls() {
			failsUndecided(t, err)
		}
	}
	proxy.Intercept(everything(accessDenied))
	for _, err := range calls() {
		failsWith(t, err, objectstore.ErrDenied)
	}
}

func TestARefusalAfterALostReplyDoesNotClaimThatNothingWasWritten(t *testing.T) {
	b, proxy := proxiedFake(t)
	proxy.Intercept(inTurn(s3proxy.LostReply(), accessDenied))
	failsUndecided(t, tryPut(t, b, "k", text("v"), absent))
	holds(t, b, "k", text("v"))
}

func TestAPutThatSucceedsOnARetrySaysThatItGaveUpAnAttempt(t *testing.T) {
	b, proxy := proxiedFake(t)
	proxy.Intercept(inTurn(s3proxy.LostReply()))
	for _, want := range []bool{true, false} {
		doubted := false
		_, err := b.Put(objectstore.WithDoubt(t.Context(), func() { doubted = true }), "k", objectstore.Bytes(text("v")), objectstore.Condition{})
		if err != nil || doubted != want {
			t.Errorf("doubted is %v, want %v: %v", doubted, want, err)
		}
	}
}

func TestIfMatchOnAMissingKeyIsAFailedCondition(t *testing.T) {
	b, proxy := proxiedFake(t)
	proxy.Intercept(inTurn(s3proxy.Error(http.StatusNotFound, "NoSuchKey")))
	failsWith(t, tryPut(t, b, "k", nil, match(`"gone"`)), objectstore.ErrPrecondition)
}

func TestAnETagIsOpaque(t *testing.T) {
	const disguise = "kms/not-an-md5:"
	b, proxy := proxiedFake(t)
	proxy.Intercept(func(r s3proxy.Request) s3proxy.Fault {
		if given := r.Header.Get("If-Match"); given != "" {
			etag, ok := strings.CutPrefix(given, disguise)
			if !ok {
				t.Errorf("If-Match is %s, which the store never said", given)
			}
			r.Header.Set("If-Match", etag)
		}
		return s3proxy.Fault{EditReply: func(h http.Header) { h.Set("ETag", disguise+h.Get("ETag")) }}
	})
	succeeds(t, objectstore.Probe(t.Context(), b))
	swap(t, b, create(t, b), "second")
	is(t, swap(t, b, read(t, b), "third"), 3, "third")
}

func TestAGetThatIsCutOrStallsAfterIts200IsTriedAgain(t *testing.T) {
	t.Parallel()
	data := noise(64 << 10)
	chunked := func(h http.Header) { h.Del("Content-Length") }
	for name, f := range map[string]s3proxy.Fault{
		"cut at once":    {Cut: true},
		"cut in half":    {Cut: true, After: 16 << 10},
		"cut in a chunk": {Cut: true, After: 16 << 10, EditReply: chunked},
		"stalled":        {Stall: true, After: 100},
	} {
		t.Run(name, func(t *testing.T) {
			b, proxy := proxiedFake(t)
			put(t, b, "k", data, always)
			objectstore.SetPatience(b, 2, shortStall)
			proxy.Intercept(inTurn(f, s3proxy.Fault{EditReply: f.EditReply}))
			holds(t, b, "k", data)

			proxy.Intercept(inTurn(f))
			p := make([]byte, 32<<10)
			succeeds(t, b.ReadAt(t.Context(), "k", p, 1000))
			if !bytes.HasPrefix(data[1000:], p) {
				t.Fatal("the range differs")
			}
			sent(t, proxy, http.MethodGet, 4)
		})
	}
}

func TestAnAnswerThatIsAlwaysCutIsAnErrorAndNeverShort(t *testing.T) {
	b, proxy := proxiedFake(t)
	put(t, b, "k", noise(1000), always)
	objectstore.SetPatience(b, 2, time.Minute)
	proxy.Intercept(everything(s3proxy.Fault{Cut: true, After: 150}))
	failsUndecided(t, tryGet(t, b, "k"))
	failsUndecided(t, b.ReadAt(t.Context(), "k", make([]byte, 500), 0))
	_, err := tryList(t, b, "")
	failsUndecided(t, err)
}

func TestAStreamResumesForAsLongAsItAdvances(t *testing.T) {
	b, proxy := proxiedFake(t)
	data := noise(1000)
	put(t, b, "k", data, always)
	objectstore.SetPatience(b, 2, time.Minute)
	proxy.Intercept(everything(s3proxy.Fault{Cut: true, After: 250}))
	got, err := stream(t, b, "k", 0, append(slices.Repeat([]int64{100}, 7), 300)...)
	if failsUndecided(t, err); !bytes.Equal(got, data[:700]) {
		t.Fatalf("got %d bytes before the part that no answer holds", len(got))
	}
	sent(t, proxy, http.MethodGet, 4+2)
}

func TestAStoreThatIgnoresRangeGivesAnErrorAndNotTheWrongBytes(t *testing.T) {
	b, proxy := proxiedFake(t)
	put(t, b, "k", noise(1000), always)
	proxy.Intercept(func(r s3proxy.Request) s3proxy.Fault {
		r.Header.Del("Range")
		return s3proxy.Fault{}
	})
	failsSaying(t, b.ReadAt(t.Context(), "k", make([]byte, 10), 10), "range")
}

func TestAHungRequestEndsWithItsContext(t *testing.T) {
	b, proxy := proxiedFake(t)
	ctx, cancel := context.WithCancel(t.Context())
	proxy.Intercept(func(s3proxy.Request) s3proxy.Fault {
		cancel()
		return s3proxy.Fault{Hold: make(chan struct{})}
	})
	_, _, err := b.Get(ctx, "k")
	failsWith(t, err, context.Canceled)
}

func TestAStoreThatRejectsChecksumHeadersAndDemandsContentMD5Works(t *testing.T) {
	for _, rejection := range []s3proxy.Fault{s3proxy.Error(http.StatusBadRequest, "InvalidArgument"), s3proxy.Error(http.StatusNotImplemented, "NotImplemented")} {
		b, proxy := proxiedFake(t)
		var rejected atomic.Int32
		proxy.Intercept(func(r s3proxy.Request) s3proxy.Fault {
			for name := range r.Header {
				if strings.Contains(name, "Checksum") || name == "X-Amz-Trailer" {
					rejected.Add(1)
					return rejection
				}
			}
			if r.Method != http.MethodGet && r.Header.Get("Content-Md5") == "" {
				return s3proxy.Error(http.StatusBadRequest, "MissingContentMD5")
			}
			return s3proxy.Fault{}
		})
		deletes(t, b)
		succeeds(t, objectstore.Probe(t.Context(), b))
		if rejected.Load() != 1 {
			t.Fatalf("the store had to reject %d requests", rejected.Load())
		}
	}
}

// shifting is a body whose bytes change once they have been read.
type shifting struct{ reads atomic.Int32 }

func (s *shifting) ReadAt(p []byte, _ int64) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(s.reads.Add(1))}, len(p))), nil
}

func TestAnUploadDamagedOnTheWayIsNotStored(t *testing.T) {
	t.Parallel()
	server := peers.MinIO(t)
	b, proxy := proxied(t, server, server.NewBucket(t))
	objectstore.SetPatience(b, 2, time.Minute)
	_, err := b.Put(t.Context(), "k", io.NewSectionReader(new(shifting), 0, 100), always)
	failsUndecided(t, err)
	lists(t, b, "")
	if hash := proxy.Requests()[0].Header.Get("X-Amz-Content-Sha256"); hash != "UNSIGNED-PAYLOAD" {
		t.Fatalf("the body was hashed for its signature: %s", hash)
	}
}

// MinIO does this to a connection whose request body has paused for 30 s.
func TestAConnectionThatOnlyGets499IsDropped(t *testing.T) {
	server := peers.FakeS3(t)
	target, err := url.Parse(server.Endpoint)
	succeeds(t, err)
	var last, spoilt atomic.Value // the client's end of a connection
	store := httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if last.Store(r.RemoteAddr); r.RemoteAddr != spoilt.Load() {
			store.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(499)
	}))
	defer front.Close()
	for name, endpoint := range map[string]string{"directly": front.URL, "behind the tests' proxy": s3proxy.New(t, front.URL).Endpoint} {
		t.Run(name, func(t *testing.T) {
			b := open(t, server.NewBucket(t), objectstore.Options{Endpoint: endpoint})
			put(t, b, "first", text("v"), absent)
			spoilt.Store(last.Load())
			put(t, b, "second", text("v"), absent)
			spoilt.Store(last.Load())
			holds(t, b, "second", text("v"))
		})
	}
}
