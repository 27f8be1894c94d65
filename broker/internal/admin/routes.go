package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/firnlog/firn/compaction"
	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/tiering"
)

// An answerer returns the body of its route's answer.
type answerer func(*Backend, http.ResponseWriter, *http.Request) (any, error)

// routeJSON adds the routes that answer with one JSON value.
func (s *Server) routeJSON(mux *http.ServeMux) {
	route := func(pattern string, status int, do answerer) {
		mux.Handle(pattern, s.gate.guard(func(b *Backend, w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // the work may be long
			if body, err := do(b, w, r); err != nil {
				fail(w, statusOf(err), err.Error())
			} else {
				answer(w, status, body)
			}
		}))
	}
	route("POST "+adminapi.ErasuresPath, http.StatusAccepted, inTurn((*Backend).erase))
	route("POST "+adminapi.DryRunPath, http.StatusOK, inTurn((*Backend).dryRun))
	route("GET "+adminapi.ErasuresPath, http.StatusOK, (*Backend).receipts)
	route("GET "+adminapi.ErasurePath("{id}"), http.StatusOK, (*Backend).receipt)
	route(adminapi.WriteOffPattern, http.StatusOK, (*Backend).writeOff)
	route("GET "+adminapi.StatusPath, http.StatusOK, (*Backend).status)
}

func inTurn(do answerer) answerer {
	turns := semaphore.NewWeighted(parallelRequests)
	return func(b *Backend, w http.ResponseWriter, r *http.Request) (any, error) {
		if turns.Acquire(r.Context(), 1) != nil {
			return nil, context.Cause(r.Context())
		}
		defer turns.Release(1)
		return do(b, w, r)
	}
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, errTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, erasure.ErrInvalid), errors.Is(err, errLimit), errors.Is(err, errNotANode):
		return http.StatusBadRequest
	case errors.Is(err, catalog.ErrUnknownTopic), errors.Is(err, compaction.ErrUnknownErasure):
		return http.StatusNotFound
	case errors.Is(err, tiering.ErrNothingToWriteOff):
		return http.StatusConflict
	case errors.Is(err, compaction.ErrTooManyErasures):
		return http.StatusTooManyRequests
	default:
		return http.StatusServiceUnavailable
	}
}
