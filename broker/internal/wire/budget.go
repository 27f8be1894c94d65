package wire

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// A lane is a kind of request. Each may fill an eighth less of the budget than the
// one before, so that no number of larger requests keeps out a smaller one.
type lane int

const (
	tiny lane = iota
	// proven is for a connection whose last request that was not tiny went well.
	// Working clients so pass a crowd that has yet to read an answer.
	proven
	small
	medium
	large
	lanes
)

// laneBytes is the largest claim of each lane.
var laneBytes = [lanes]int{tiny: 32 << 10, proven: 8 << 20, small: 256 << 10, medium: 8 << 20, large: math.MaxInt}

const (
	// trifleBytes is what every connection may hold without standing in the way.
	trifleBytes = 8 << 10
	// Requests that turn out to belong in a later lane wait there with memory that an
	// earlier one gave them. Together those of a lane may hold this part of the budget.
	strayShare = 16
)

var errNoMemory = errors.New("too many requests that need far more memory than their size are waiting for it; raise queued.max.request.bytes if this lasts")

// budget is the memory of the requests and responses in flight.
//
// A request takes its memory in steps, so all of it may go to requests that need
// more. To keep that from being a deadlock, one request of each lane may be
// overdrawn: it gets what it asks for, and is left out of the count. That is also
// how a request larger than the budget is served.
type budget struct {
	limit  int
	wanted chan struct{} // has a value if a request has had to wait
	wary   atomic.Bool   // it is filling up
	issued atomic.Uint64 // tickets

	mu        sync.Mutex
	used      int
	overdrawn [lanes]*claim
	lines     [lanes][]*waiter // by ticket, so that what has begun is finished first
	strayed   [lanes]int
}

type waiter struct {
	claim   *claim
	to      int
	stray   int
	granted chan struct{}
}

// account is one connection's part of the budget.
type account struct {
	budget          *budget
	held            atomic.Int64
	proven, hurried atomic.Bool
}

// A claim is one request's. One goroutine uses it at a time.
type claim struct {
	account *account
	ticket  uint64
	lane    lane
	bytes   int
}

func newBudget(limit int) *budget {
	if limit <= 0 {
		limit = math.MaxInt
	}
	return &budget{limit: limit, wanted: make(chan struct{}, 1)}
}

// open returns an empty claim for a request that declares some size.
func (a *account) open(size int) claim {
	return claim{account: a, ticket: a.budget.issued.Add(1), lane: a.laneFor(2 * size)}
}

func (a *account) laneFor(bytes int) lane {
	l := tiny
	for bytes > laneBytes[l] || l == proven && !a.proven.Load() {
		l++
	}
	return l
}

// trust returns how many times the bytes that have arrived a request may be given.
func (c *claim) trust() int {
	if c.account.budget.wary.Load() {
		return waryFactor
	}
	return trustFactor
}

// grow waits until the claim is at least some size, or ctx ends.
func (c *claim) grow(ctx context.Context, to int) error {
	if to <= c.bytes {
		return nil
	}
	b := c.account.budget
	b.mu.Lock()
	w, err := b.ask(c, to)
	b.mu.Unlock()
	if w == nil {
		return err
	}
	b.want()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		if i := slices.Index(b.lines[c.lane], w); i >= 0 {
			b.lines[c.lane] = slices.Delete(b.lines[c.lane], i, i+1)
			b.strayed[c.lane] -= w.stray
			b.serve()
		}
		return errHungUp
	}
}

// try is grow that neither waits nor overdraws.
func (c *claim) try(to int) bool {
	if to <= c.bytes {
		return true
	}
	b, l := c.account.budget, max(c.lane, c.account.laneFor(to))
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.lines[l]) > 0 || b.overdrawn[c.lane] == c || !b.fits(to-c.bytes, l) {
		return false
	}
	c.lane = l
	b.resize(c, to)
	return true
}

// set makes the claim what is really held, without waiting.
func (c *claim) set(to int) {
	if to == c.bytes {
		return
	}
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.resize(c, to); to <= trifleBytes || b.fits(to, c.lane) {
		b.settle(c)
	}
	b.serve()
}

// release ends a claim, which may be nil.
func (c *claim) release() {
	if c == nil {
		return
	}
	if c.set(0); c.lane != tiny {
		c.account.proven.Store(!c.account.hurried.Swap(false))
	}
}

// ask grows a claim, or returns its place in line.
func (b *budget) ask(c *claim, to int) (*waiter, error) {
	stray := 0
	// A small step over the edge of a lane is not worth the wait in another.
	if most := laneBytes[c.lane]; to > most && to-c.bytes > most/2 {
		b.settle(c)
		b.serve()
		if c.lane = c.account.laneFor(to); c.bytes > trifleBytes {
			stray = c.bytes
		}
	}
	line := b.lines[c.lane]
	place, _ := slices.BinarySearchFunc(line, c.ticket, func(w *waiter, ticket uint64) int { return cmp.Compare(w.claim.ticket, ticket) })
	if (place == 0 || b.overdrawn[c.lane] == c) && b.grant(c, to) {
		return nil, nil
	}
	if others := b.strayed[c.lane]; stray > 0 && others > 0 && others+stray > b.limit/strayShare {
		return nil, errNoMemory
	}
	w := &waiter{claim: c, to: to, stray: stray, granted: make(chan struct{})}
	b.lines[c.lane] = slices.Insert(line, place, w)
	b.strayed[c.lane] += stray
	return w, nil
}

// serve grants what it can to the front of each line.
func (b *budget) serve() {
	for l := range lanes {
		for len(b.lines[l]) > 0 {
			w := b.lines[l][0]
			if !b.grant(w.claim, w.to) {
				break
			}
			b.lines[l][0], b.lines[l] = nil, b.lines[l][1:]
			b.strayed[l] -= w.stray
			close(w.granted)
		}
	}
}

func (b *budget) grant(c *claim, to int) bool {
	switch {
	case b.overdrawn[c.lane] == c, b.fits(to-c.bytes, c.lane):
	case b.overdrawn[c.lane] == nil:
		b.overdrawn[c.lane] = c
		b.used -= c.bytes
	default:
		return false
	}
	b.resize(c, to)
	return true
}

func (b *budget) fits(more int, l lane) bool { return more <= b.limit-b.limit/8*int(l)-b.used }

// settle counts a claim again if it is overdrawn, so that another may be.
func (b *budget) settle(c *claim) {
	if b.overdrawn[c.lane] == c {
		b.overdrawn[c.lane] = nil
		b.used += c.bytes
	}
}

func (b *budget) resize(c *claim, to int) {
	if b.overdrawn[c.lane] != c {
		b.used += to - c.bytes
	}
	c.account.held.Add(int64(to - c.bytes))
	c.bytes = to
	if wary := b.used > b.limit/4; wary != b.wary.Load() {
		b.wary.Store(wary)
	}
}

func (b *budget) want() {
	select {
	case b.wanted <- struct{}{}:
	default:
	}
}

type usage struct {
	bytes, waiting int
	dire           bool // even tiny requests wait
}

func (b *budget) usage() usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	u := usage{bytes: b.used, dire: len(b.lines[tiny]) > 0}
	for l := range lanes {
		if u.waiting += len(b.lines[l]); b.overdrawn[l] != nil {
			u.bytes += b.overdrawn[l].bytes
		}
	}
	return u
}
