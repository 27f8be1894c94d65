package aws

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// inFrontOf returns an endpoint that passes on to a store the requests that admit lets through.
func inFrontOf(t *testing.T, store *peers.S3Server, admit func(w http.ResponseWriter, r *http.Request, body []byte) bool) string {
	target, err := url.Parse(store.Endpoint)
	must.Pass(t, err)
	transport := &http.Transport{}
	proxy := httputil.NewSingleHostReverseProxy(target) // it keeps the host that was signed
	proxy.Transport = transport
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the store refuses one that is cut short
		if r.Body = io.NopCloser(bytes.NewReader(body)); admit(w, r, body) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() { server.Close(); transport.CloseIdleConnections() })
	return server.URL
}
