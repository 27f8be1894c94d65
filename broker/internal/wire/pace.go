package wire

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// While requests wait for memory, every connection that holds some is looked at
// each lookInterval. One that has been waiting for its peer for grace must have
// moved a paceShare of what it holds meanwhile. Looks are counted, not time, so
// that a pause of the broker's own is not held against a peer.
const (
	lookInterval = 250 * time.Millisecond
	grace        = time.Second
	paceShare    = 8
)

var errSlow = errors.New("it was too slow while others waited for memory")

// pace is how a connection is getting on.
type pace struct {
	awaited atomic.Int32 // positive within a request's body, and within a write
	moved   atomic.Int64 // bytes read and written

	// These two are the police's.
	looks int
	mark  int64 // moved, at the first of them

	mu    sync.Mutex
	hurry func()
	busy  int // looks since hurry was set
}

func (p *pace) onCrowded(hurry func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hurry, p.busy = hurry, 0
}

// police takes memory back from those who keep it from others, until ctx ends. It
// costs nothing while nobody waits.
func (s *Server) police(ctx context.Context) {
	for {
		select {
		case <-s.budget.wanted:
		case <-ctx.Done():
			return
		}
		usage := s.budget.usage()
		if usage.waiting > 0 {
			s.budget.want()
		}
		s.door.each(func(c *conn) {
			if held := c.account.held.Load(); held > trifleBytes || held > 0 && usage.dire {
				c.look(held)
			} else {
				c.pace.looks = 0
			}
		})
		select {
		case <-time.After(lookInterval):
		case <-ctx.Done():
			return
		}
	}
}

func (c *conn) look(held int64) {
	const patience = int(grace / lookInterval)
	p := &c.pace
	switch moved := p.moved.Load(); {
	case p.awaited.Load() == 0:
		p.looks = 0
	case p.looks == 0 || moved-p.mark >= held/paceShare:
		p.looks, p.mark = 1, moved
	case p.looks < patience:
		p.looks++
	default:
		c.abort(fmt.Errorf("%w: it held %d bytes and moved %d in %v; if it is only far away, raise queued.max.request.bytes", errSlow, held, moved-p.mark, grace))
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy++; p.hurry != nil && p.busy > patience {
		c.account.hurried.Store(true)
		c.server.metrics.hurried.Add(context.Background(), 1)
		p.hurry()
		p.hurry = nil
	}
}
