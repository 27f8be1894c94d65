package s3proxy_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

// echoing returns a proxy for a server that answers with the body it was sent.
func echoing(t *testing.T) (*s3proxy.Proxy, *atomic.Int32) {
	landed := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		landed.Add(1)
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return s3proxy.New(t, server.URL), landed
}

func send(t *testing.T, p *s3proxy.Proxy, key string) (status int, body string, _ error) {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPut, p.Endpoint+"/bucket/"+key, strings.NewReader("0123456789"))
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Range", "bytes=0-9")
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(data), err
}

func TestRequestsAreLoggedByKeyWithTheirRangeAndBytes(t *testing.T) {
	p, _ := echoing(t)
	p.SetSpeed(s3proxy.LikeS3)
	for _, key := range []string{"a/1.seg", "a/2.seg", "a/manifest"} {
		if _, body, err := send(t, p, key); body != "0123456789" || err != nil {
			t.Fatalf("got %q, %v", body, err)
		}
	}
	if requests, bytes := p.Count(http.MethodPut, ".seg"); requests != 2 || bytes != 40 {
		t.Errorf("counted %d requests and %d bytes", requests, bytes)
	}
	if r := p.Requests()[2]; r.Key != "a/manifest" || r.Range != "bytes=0-9" || r.Status != http.StatusOK {
		t.Errorf("logged %+v", r)
	}
}

func TestEachFaultDoesWhatItSays(t *testing.T) {
	for name, c := range map[string]struct {
		fault         s3proxy.Fault
		status        int
		body          string
		broken, lands bool
	}{
		"error":      {fault: s3proxy.Error(503, "SlowDown"), status: 503, body: "SlowDown"},
		"lost reply": {fault: s3proxy.LostReply(), status: 500, body: "InternalError", lands: true},
		"drop":       {fault: s3proxy.Fault{Drop: true}, broken: true},
		"cut":        {fault: s3proxy.Fault{Cut: true, After: 4}, status: 200, body: "0123", broken: true, lands: true},
	} {
		p, landed := echoing(t)
		p.Intercept(s3proxy.First(1, http.MethodPut, c.fault))
		status, body, err := send(t, p, "k")
		if status != c.status || !strings.Contains(body, c.body) || (err != nil) != c.broken || (landed.Load() == 1) != c.lands {
			t.Errorf("%s: got %d, %q, %v, and %d landed", name, status, body, err, landed.Load())
		}
		if status, _, err := send(t, p, "k"); status != http.StatusOK || err != nil {
			t.Errorf("%s: the next request got %d, %v", name, status, err)
		}
	}
}
