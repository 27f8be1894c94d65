package wire

import "sync"

// Bounds on the responses that wait on one connection: their number, and the
// topics and partitions in them. At either the connection is not read, and TCP
// holds the client back.
const (
	maxQueued        = 256
	maxQueuedEntries = 64 << 10
)

// queue answers pipelined requests in order, on a goroutine that exists only
// while there are any. One goroutine pushes and waits.
type queue struct {
	answer func(*Request)
	flush  func() // called when nothing more is queued

	mu         sync.Mutex
	changed    sync.Cond
	waiting    []*Request
	unanswered int // those waiting and those taken
	entries    int // of the unanswered
	busy       bool
}

func (q *queue) init(answer func(*Request), flush func()) {
	q.answer, q.flush, q.changed.L = answer, flush, &q.mu
}

func (q *queue) push(r *Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, r)
	q.unanswered++
	q.entries += r.entries
	if !q.busy {
		q.busy = true
		go q.run()
	}
}

// waitForRoom returns when one more request may be pushed.
func (q *queue) waitForRoom() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.full() {
		q.changed.Wait()
	}
}

// idle reports whether all that was pushed has been answered and flushed.
func (q *queue) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.busy
}

func (q *queue) full() bool { return q.unanswered >= maxQueued || q.entries >= maxQueuedEntries }

// drain returns when everything pushed has been answered and flushed.
func (q *queue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.busy {
		q.changed.Wait()
	}
}

func (q *queue) run() {
	for taken := q.take(); taken != nil; taken = q.take() {
		for i, r := range taken {
			q.answer(r)
			q.answered(r)
			taken[i] = nil
		}
	}
}

// take returns the requests that wait. If there are none it flushes, and if
// there are still none the queue is no longer busy.
func (q *queue) take() []*Request {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting == nil {
		q.mu.Unlock()
		q.flush()
		q.mu.Lock()
	}
	taken := q.waiting
	q.waiting = nil
	if taken == nil {
		q.busy = false
		q.changed.Signal()
	}
	return taken
}

func (q *queue) answered(r *Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.full() {
		q.changed.Signal()
	}
	q.unanswered--
	q.entries -= r.entries
}
