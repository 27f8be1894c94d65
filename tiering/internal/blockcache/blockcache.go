// Package blockcache downloads pieces of immutable objects in the background,
// once for all who want them, and keeps them in memory.
//
// Most of the memory is ristretto's, which may drop or delay anything that it
// is given. So a download first lands in a holding area of its own, and one that
// a reader asked for stays there until it has been read: progress never depends
// on admission.
package blockcache

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/dgraph-io/ristretto/v2"
	"go.opentelemetry.io/otel/metric"

	"github.com/firnlog/firn/internal/telemetry"
)

const (
	// maxFlights bounds the downloads for readers that do not block.
	maxFlights = 256
	// patience is how long a finished download waits for the reader that asked
	// for it, when others need the room.
	patience = 10 * time.Second
	// promptly is how long it waits if ristretto has taken a copy.
	promptly = 100 * time.Millisecond
	// typicalBytes sizes ristretto's counters.
	typicalBytes = 64 << 10
)

// ErrPending means that a piece is not here yet: ask again.
var ErrPending = errors.New("not downloaded yet")

// A Key names a piece of an object.
type Key struct {
	Object string
	Piece  int
}

func (k Key) String() string { return k.Object + "#" + strconv.Itoa(k.Piece) }

// A Piece says how to get the bytes of a Key.
type Piece struct {
	Key
	Size int64
	// Directory marks a small piece that is needed to find others. It is never
	// refused for lack of room, since what fills the room may be waiting for it.
	Directory bool
	// Load downloads and checks the piece.
	Load func(ctx context.Context) ([]byte, error)
	// Arrived is called when a download that this Piece began has ended.
	Arrived func()
}

// A Cache is safe for concurrent use. The bytes that it returns are shared and
// must not be changed; they stay valid for ever.
type Cache struct {
	kept         *ristretto.Cache[string, []byte]
	hits, misses metric.Int64Counter

	ctx     context.Context // of downloads, which outlive the requests that begin them
	cancel  context.CancelFunc
	flights sync.WaitGroup

	mu   sync.Mutex
	held hold
}

// New returns a cache of the given size, a quarter of it for the holding area.
func New(bytes int64, m telemetry.Meter) (*Cache, error) {
	kept, err := ristretto.NewCache(&ristretto.Config[string, []byte]{
		NumCounters: 10 * max(bytes/typicalBytes, 100),
		MaxCost:     max(bytes-bytes/4, 1),
		BufferItems: 64,
	})
	if err != nil {
		return nil, err
	}
	c := &Cache{
		kept:   kept,
		hits:   m.Counter("firn.cache.hits", "{piece}", "Cold blocks and indexes found in memory."),
		misses: m.Counter("firn.cache.misses", "{piece}", "Cold blocks and indexes downloaded, read-ahead included."),
		held:   hold{limit: bytes / 4, entries: map[Key]*entry{}},
	}
	c.held.kept = func(k Key) bool {
		_, ok := kept.GetTTL(k.String()) // unlike Get, it does not count as a use
		return ok
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Close ends the downloads.
func (c *Cache) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.flights.Wait()
	c.kept.Close()
}

// AheadBytes is the most that one reader should ask for in advance.
func (c *Cache) AheadBytes() int64 { return c.held.limit / 2 }

// Poll returns a piece, the error of its download, or ErrPending. It begins a
// download if there is room. The result is held until Served is called.
func (c *Cache) Poll(p Piece) ([]byte, error) {
	data, _, err := c.get(p, wanted, false)
	return data, err
}

// Prefetch is Poll for a piece that nobody needs yet, and that gives way to
// those that somebody does. It returns nil unless the piece is here.
func (c *Cache) Prefetch(p Piece) []byte {
	data, _, _ := c.get(p, ahead, false)
	return data
}

// Wait returns a piece, whether there is room for it or not.
func (c *Cache) Wait(ctx context.Context, p Piece) ([]byte, error) {
	data, e, err := c.get(p, wanted, true)
	if errors.Is(err, ErrPending) {
		select {
		case <-e.done:
			data, err = e.data, e.err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	c.Served(p.Key)
	return data, err
}

// Served lets a piece leave the holding area.
func (c *Cache) Served(k Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch e := c.held.entries[k]; {
	case e == nil || e.flying():
	case e.err != nil:
		c.held.remove(e)
	default:
		c.held.move(e, spent)
	}
}

// Forget drops a piece of an object that has been deleted.
func (c *Cache) Forget(k Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.held.entries[k]; e != nil && !e.flying() {
		c.held.remove(e)
	}
	if c.ctx.Err() == nil {
		c.kept.Del(k.String())
	}
}

func (c *Cache) get(p Piece, need class, force bool) ([]byte, *entry, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.ctx.Err(); err != nil {
		return nil, nil, err
	}
	e := c.held.entries[p.Key]
	// A failed guess is kept, so that it is not repeated at every read. Whoever
	// comes to need the piece gets a fresh attempt.
	if e != nil && e.err != nil && (e.abandoned() || e.class < need) {
		c.held.remove(e)
		e = nil
	}
	if e == nil {
		if data, ok := c.kept.Get(p.String()); ok {
			c.countHit(need)
			return data, nil, nil
		}
		if !c.held.makeRoom(p, need) && !force {
			return nil, nil, ErrPending
		}
		e = c.launch(p, need)
	}
	if need == wanted && e.class == ahead {
		c.held.move(e, wanted)
	}
	switch {
	case e.flying():
		return nil, e, ErrPending
	case e.err == nil:
		c.countHit(need)
	case need == wanted:
		c.held.remove(e) // the next reader tries again
	}
	return slices.Clip(e.data), e, e.err
}

func (c *Cache) countHit(need class) {
	if need == wanted {
		c.hits.Add(c.ctx, 1)
	}
}

func (c *Cache) launch(p Piece, need class) *entry {
	e := c.held.add(p, need)
	c.misses.Add(c.ctx, 1)
	c.flights.Go(func() {
		data, err := p.Load(c.ctx)
		if err == nil {
			c.kept.Set(p.String(), data, p.Size)
		}
		c.mu.Lock()
		c.held.land(e, data, err)
		c.mu.Unlock()
		p.Arrived()
	})
	return e
}
