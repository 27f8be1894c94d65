package clients

import (
	"slices"
	"sync"
	"testing"
)

// A scenario is played by all clients at once, against one broker.
type scenario struct {
	name string
	// tapped puts a tap in front of the broker.
	tapped bool
	play   func(p *player)
	// restarts are shared: each happens when every client has asked for it.
	restarts []func(*stage)
}

var scenarios = []scenario{
	{name: "produces in every codec", play: produceInEveryCodec},
	{name: "consumes in a group", play: consumeInAGroup, restarts: []func(*stage){(*stage).crash, (*stage).moveToAnEmptyDisk}},
	{name: "reads through gaps", play: readThroughGaps, tapped: true, restarts: []func(*stage){(*stage).moveToAnEmptyDisk}},
}

func TestEveryClient(t *testing.T) {
	bucket, clients := startMinIO(t), newClients(t)
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) { s.run(newStage(t, bucket, s.tapped), clients) })
	}
}

// A player is one client in one scenario.
type player struct {
	*stage
	client
	t     *testing.T
	ahead []*restart
}

// A restart is where the players meet.
type restart struct {
	arrivals sync.WaitGroup
	over     chan struct{}
}

func (s scenario) run(stage *stage, clients []client) {
	restarts := make([]*restart, len(s.restarts))
	for i := range restarts {
		restarts[i] = &restart{over: make(chan struct{})}
		restarts[i].arrivals.Add(len(clients))
	}

	// Not t.Parallel, which would let fewer play at once than must meet.
	var players sync.WaitGroup
	defer players.Wait()
	defer close(stage.closed)
	for _, c := range clients {
		players.Go(func() {
			p := &player{stage: stage, client: c, ahead: slices.Clone(restarts)}
			stage.t.Run(c.name, func(t *testing.T) {
				p.t = t
				s.play(p)
			})
			// Nobody waits for a client that has failed, or is skipped.
			for _, r := range p.ahead {
				r.arrivals.Done()
			}
		})
	}
	for i, r := range restarts {
		r.arrivals.Wait()
		s.restarts[i](stage)
		close(r.over)
	}
	players.Wait()
}

// awaitRestart returns after the scenario's next restart.
func (p *player) awaitRestart() {
	p.t.Helper()
	r := p.ahead[0]
	p.ahead = p.ahead[1:]
	r.arrivals.Done()
	select {
	case <-r.over:
	case <-p.closed:
		p.t.Fatal("the broker did not restart")
	}
}
