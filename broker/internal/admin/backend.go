package admin

import (
	"context"

	"github.com/firnlog/firn/broker/internal/cluster"
	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/storage/compaction"
	"github.com/firnlog/firn/internal/storage/tiering"
)

// Backend is what the routes of the API work on. Any broker takes any request, and
// asks its peers about their partitions.
type Backend struct {
	store     *tiering.Store
	cluster   *cluster.Cluster
	compactor *compaction.Compactor
	eraser    *compaction.Eraser
	groups    Groups
	stall     Stall
	internal  func(topic string) bool
	withheld  withheld
}

// A Stall says how a log holds up groups or transactions, if it does. The kinds are
// "coordinator" and "hanging".
type Stall func(*tiering.Log) (kind, why string)

// NewBackend has a cluster answer its peers' admin questions too. internal reports
// whether a topic's name is reserved for the broker's own state.
func NewBackend(store *tiering.Store, c *cluster.Cluster, compactor *compaction.Compactor, eraser *compaction.Eraser,
	groups Groups, stall Stall, internal func(topic string) bool,
) *Backend {
	b := &Backend{store: store, cluster: c, compactor: compactor, eraser: eraser, groups: groups, stall: stall, internal: internal}
	b.handleErasures()
	compactMethod.Handle(c, func(ctx context.Context, q compacting) (adminapi.CompactEvent, error) {
		return b.compactHere(ctx, q.Topic, q.Partition, nil), nil
	})
	surveyMethod.Handle(c, b.surveyOwn)
	return b
}
