package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/firnlog/firn/compaction"
	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/erasure"
)

const (
	// parallelRequests is how many erasures are accepted at once, and how many dry
	// runs go on. Others wait their turn with their bodies unread.
	parallelRequests = 4
	// bucketTime is how long an answer waits for a bucket that is down.
	bucketTime = 30 * time.Second
)

var errBucketTime = fmt.Errorf("the bucket has not answered in %v", bucketTime)

// An answerer returns the body of its route's answer.
type answerer func(*Backend, http.ResponseWriter, *http.Request) (any, error)

func (s *Server) routeErasures(mux *http.ServeMux) {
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
	case errors.Is(err, erasure.ErrInvalid), errors.Is(err, errLimit):
		return http.StatusBadRequest
	case errors.Is(err, catalog.ErrUnknownTopic), errors.Is(err, compaction.ErrUnknownErasure):
		return http.StatusNotFound
	case errors.Is(err, compaction.ErrTooManyErasures):
		return http.StatusTooManyRequests
	default:
		return http.StatusServiceUnavailable
	}
}

func (b *Backend) erase(w http.ResponseWriter, r *http.Request) (any, error) {
	request, err := b.readRequest(w, r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(r.Context(), bucketTime, errBucketTime)
	defer cancel()
	receipt, err := b.Eraser.Erase(ctx, request)
	if err == nil {
		w.Header().Set("Location", adminapi.ErasurePath(receipt.ID))
	}
	return receipt, err
}

func (b *Backend) dryRun(w http.ResponseWriter, r *http.Request) (any, error) {
	request, err := b.readRequest(w, r)
	if err != nil {
		return nil, err
	}
	return b.Eraser.DryRun(r.Context(), request)
}

func (b *Backend) receipt(_ http.ResponseWriter, r *http.Request) (any, error) {
	id := r.PathValue("id")
	if !erasure.IsID(id) { // it may be a key, so it is not quoted
		return nil, fmt.Errorf("%w: that is not an erasure's id", compaction.ErrUnknownErasure)
	}
	ctx, cancel := context.WithTimeoutCause(r.Context(), bucketTime, errBucketTime)
	defer cancel()
	return b.Eraser.Receipt(ctx, id)
}

var errLimit = fmt.Errorf("the limit must be a number from 0 to %d", adminapi.MaxErasures)

func (b *Backend) receipts(_ http.ResponseWriter, r *http.Request) (_ any, err error) {
	limit := adminapi.DefaultErasures
	if query := r.URL.Query(); query.Has("limit") {
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 0 || limit > adminapi.MaxErasures {
			return nil, errLimit
		}
	}
	ctx, cancel := context.WithTimeoutCause(r.Context(), bucketTime, errBucketTime)
	defer cancel()
	receipts, err := b.Eraser.Receipts(ctx, limit)
	return adminapi.Erasures{Erasures: receipts}, err
}
