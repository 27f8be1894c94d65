// Package admin serves the broker's HTTP port: health, readiness, metrics and
// the routes of package adminapi. It answers from before the store is open
// until after it is closed, and is ready only in between.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/firnlog/firn/internal/adminapi"
)

const (
	// stallTime is how long a client may take to send a request, or to take
	// one write of its answer.
	stallTime      = 10 * time.Second
	idleTime       = 2 * time.Minute
	maxHeaderBytes = 64 << 10

	// farewellTime is how long Close lets the last answers go out.
	farewellTime = time.Second
)

// Server is the admin port.
type Server struct {
	http    *http.Server
	metrics *metrics
	serving sync.WaitGroup
	gate    gate
}

// Serve starts to answer on listener, and owns it unless it fails.
func Serve(listener net.Listener, version string, logger *slog.Logger) (*Server, error) {
	m, err := newMetrics(version)
	if err != nil {
		return nil, fmt.Errorf("set up the metrics: %w", err)
	}
	s := &Server{metrics: m}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", ok)
	mux.Handle("GET /readyz", s.gate.guard(func(_ *Backend, w http.ResponseWriter, r *http.Request) { ok(w, r) }))
	mux.Handle("GET /metrics", m.handler)
	mux.Handle(adminapi.CompactPattern, s.gate.guard((*Backend).compact))
	s.routeJSON(mux)

	// The port asks for no credentials, so a web page must not be able to use it.
	sameOrigin := http.NewCrossOriginProtection()
	sameOrigin.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusForbidden, "a browser's request from another origin is refused")
	}))

	s.http = &http.Server{
		Handler:           sameOrigin.Handler(mux),
		ReadHeaderTimeout: stallTime,
		WriteTimeout:      stallTime,
		IdleTimeout:       idleTime,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	s.serving.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the admin port has failed", "error", err)
		}
	})
	return s, nil
}

// Meter makes the instruments that /metrics reports.
func (s *Server) Meter() metric.Meter { return s.metrics.meter }

// Ready says that Kafka requests are served.
func (s *Server) Ready(b *Backend) { s.gate.open(b) }

// Stopping ends readiness and the requests that use the store. None does once it returns.
func (s *Server) Stopping() { s.gate.close() }

// Close closes the port and its connections.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTime)
	defer cancel()
	_ = s.http.Shutdown(ctx)
	_ = s.http.Close()
	s.serving.Wait()
	s.metrics.close()
}

func ok(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func fail(w http.ResponseWriter, status int, message string) {
	answer(w, status, adminapi.Error{Error: message})
}

func answer(w http.ResponseWriter, status int, body any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTime))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
