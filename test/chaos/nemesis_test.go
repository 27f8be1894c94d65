package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/firnlog/firn/internal/testkit/firncluster"
	"github.com/firnlog/firn/test/chaos/internal/history"
)

const (
	// longestFault is twice a lease, so that some faults end before a failover and some after.
	longestFault = 4 * time.Second
	tick         = 20 * time.Millisecond
)

// The nemesis deals faults, and restarts brokers that exit, as an init system would.
// It runs on the test's goroutine.
type nemesis struct {
	*round
	random *rand.Rand
	story  strings.Builder
	active []ongoing
	// takingOver has the brokers that have not served since their disk was lost.
	takingOver map[*firncluster.Broker]bool
	// doomed has those whose process a fault has ended, or is ending.
	doomed  map[*firncluster.Broker]bool
	awaited sync.WaitGroup
}

// An ongoing fault keeps others from the same part of the same broker.
type ongoing struct {
	name   string
	part   part
	broker *firncluster.Broker // nil for a part that all share
	until  time.Time
	mend   func()
}

func newNemesis(r *round) *nemesis {
	r.deck = slices.DeleteFunc(r.deck, func(f fault) bool { return f.applies != nil && !f.applies(r.site) })
	if len(r.deck) == 0 {
		r.t.Skipf("no fault that matches %q applies to %s", *onlyFaults, r.site)
	}
	return &nemesis{round: r, random: r.random(), takingOver: map[*firncluster.Broker]bool{}, doomed: map[*firncluster.Broker]bool{}}
}

func (n *nemesis) tell(format string, args ...any) {
	fmt.Fprintf(&n.story, "%8.3f %s  %s\n", n.now().Seconds(), time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// deal lets faults overlap, and now and then lets the brokers recover from all.
func (n *nemesis) deal(more func(dealt int) bool) {
	for dealt := 0; more(dealt); {
		f, b, lasts := pick(n.random, n.deck...), pick(n.random, n.Brokers...), between(n.random, 100*time.Millisecond, pick(n.random, time.Second, longestFault))
		if f.part == etcd {
			b = nil
		}
		if n.busy(f.part, b) || f.part == process && !b.Running() {
			n.wait(tick)
			continue
		}
		o := ongoing{name: f.name, part: f.part, broker: b, until: time.Now().Add(lasts)}
		if b != nil {
			o.name += fmt.Sprint(" at node ", b.Node)
		}
		n.tell("%s", o.name)
		if f.ends {
			n.doomed[b] = true
		} else if f.deposes && n.clustered() {
			note(n.recorder, &n.history.Absences, history.Absence{Span: n.begin(), Node: b.Node})
		}
		o.mend = f.deal(n, b)
		n.active = append(n.active, o)
		n.tally.add("faults", 1)
		n.tally.add("faults: "+f.name, 1)
		dealt++
		if n.random.IntN(4) == 0 {
			n.heal()
		} else {
			n.wait(pick(n.random, 0, 300*time.Millisecond, time.Second, 2*time.Second))
		}
	}
}

func (n *nemesis) busy(p part, b *firncluster.Broker) bool {
	return slices.ContainsFunc(n.active, func(o ongoing) bool { return o.part == p && o.broker == b })
}

func (n *nemesis) wait(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(tick) {
		n.tend()
	}
}

// tend ends the faults whose time is up, and starts the brokers that should run.
func (n *nemesis) tend() {
	n.active = slices.DeleteFunc(n.active, func(o ongoing) bool {
		due := time.Now().After(o.until)
		if due {
			n.tell("mended: %s", o.name)
			o.mend()
		}
		return due
	})
	for _, b := range n.Brokers {
		switch {
		case n.busy(process, b):
		case !b.Running():
			n.relaunch(b)
		case n.takingOver[b] && b.Opened():
			delete(n.takingOver, b)
		}
	}
}

func (n *nemesis) relaunch(b *firncluster.Broker) {
	exit := b.Wait()
	if strings.Contains(exit.Stderr, "\ngoroutine ") {
		n.t.Fatalf("node %d has crashed:\n%s", b.Node, exit.Stderr)
	}
	lines := strings.Split(strings.TrimSpace(exit.Stderr), "\n")
	n.tell("node %d had exited %d: %.300s", b.Node, exit.Code, lines[len(lines)-1])
	if b.Opened() && !n.doomed[b] { // a start may fail
		n.t.Errorf("node %d has exited %d unasked: %s", b.Node, exit.Code, lines[len(lines)-1])
	}
	delete(n.doomed, b)
	flags := b.Flags
	if n.takingOver[b] {
		b.Flags = append(slices.Clip(flags), "--take-over")
	}
	b.Launch()
	b.Flags = flags
}

// heal returns once no fault is left, every broker serves, and work gets done again.
// So the faults never come so fast that nothing is left to check.
func (n *nemesis) heal() {
	n.until("the brokers' return", func() error {
		if len(n.active) > 0 {
			return fmt.Errorf("%s goes on", n.active[0].name)
		}
		for _, b := range n.Brokers {
			if _, err := b.Status(); err != nil {
				return fmt.Errorf("node %d: %w", b.Node, err)
			}
		}
		return nil
	})
	transactions, offsets, healed := n.transactionsCommitted.Load(), n.offsetsCommitted.Load(), n.now()
	n.until("work to go on", func() error {
		for _, l := range allLogs() {
			if _, at := n.lastAcknowledged(l); at < healed {
				return fmt.Errorf("%s acknowledges no write", l)
			}
		}
		if n.transactionsCommitted.Load() < transactions+3 {
			return errors.New("transactions do not commit")
		}
		if n.offsetsCommitted.Load() == offsets {
			return errors.New("offsets are not committed")
		}
		return nil
	})
	for _, a := range n.history.Absences {
		a.Ended = min(a.Ended, n.now())
	}
}

// until tends the brokers while it waits for something that must come by itself.
func (n *nemesis) until(what string, check func() error) {
	for deadline := time.Now().Add(*patience); ; n.wait(100 * time.Millisecond) {
		err := check()
		if err == nil {
			n.tell("waited for %s", what)
			return
		}
		if time.Now().After(deadline) {
			n.t.Fatalf("waited in vain for %s: %v\n%s", what, err, n.Brokers[0].Try("", "status").Stdout)
		}
	}
}

// await is until, for work on other goroutines.
func (n *nemesis) await(what string, wait func()) {
	done := make(chan struct{})
	n.awaited.Go(func() { defer close(done); wait() })
	n.until(what, func() error {
		select {
		case <-done:
			return nil
		default:
			return errors.New("some are still waiting")
		}
	})
}
