package peers

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// EtcdServer is an etcd of one member. It keeps its address through Kill, Start and Wipe.
type EtcdServer struct {
	// Addr is the HOST:PORT for clients.
	Addr string

	t                   testing.TB
	path, dir, peerAddr string
	process             *server
}

// Etcd starts an etcd for the test, at two free loopback addresses.
func Etcd(t testing.TB, addr, peerAddr string) *EtcdServer {
	t.Helper()
	path := program(t, "etcd", "run scripts/install-tools etcd")
	e := &EtcdServer{Addr: addr, t: t, path: path, dir: filepath.Join(t.TempDir(), "etcd"), peerAddr: peerAddr}
	e.Start()
	return e
}

// Start returns once a server that has been killed is healthy again.
func (e *EtcdServer) Start() {
	e.t.Helper()
	clients, members := "http://"+e.Addr, "http://"+e.peerAddr
	e.process = startServer(e.t, e.t.TempDir(), []string{"PATH=" + os.Getenv("PATH")}, e.path,
		"--data-dir", e.dir, "--logger", "zap", "--log-level", "warn",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", members, "--initial-advertise-peer-urls", members, "--initial-cluster", "default="+members,
		"--heartbeat-interval", "20", "--election-timeout", "100", // so that it elects itself at once
	)
	ctx, cancel := context.WithTimeout(e.t.Context(), startTimeout)
	defer cancel()
	for !healthy(ctx, clients) {
		select {
		case <-time.After(startPoll):
			continue
		case <-e.process.exited:
		case <-ctx.Done():
		}
		e.Kill()
		e.t.Fatalf("etcd did not start:\n%s", &e.process.output)
	}
}

// Kill is kill -9.
func (e *EtcdServer) Kill() { e.process.stop() }

// Wipe kills the server, and deletes its data.
func (e *EtcdServer) Wipe() {
	e.t.Helper()
	e.Kill()
	if err := os.RemoveAll(e.dir); err != nil {
		e.t.Fatal(err)
	}
}

func healthy(ctx context.Context, url string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/health", nil)
	if err != nil {
		return false
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}
