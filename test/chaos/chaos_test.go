package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/test/chaos/internal/history"
)

var (
	firstSeed  = flag.Uint64("first", 1, "the first seed; an odd one has one broker, and an even one three")
	seedCount  = flag.Uint64("seeds", 2, "how many rounds to run")
	faultCount = flag.Int("faults", 12, "how many faults a round deals")
	onlyFaults = flag.String("only", "", "deal only the faults whose names match this regular expression")
	showStory  = flag.Bool("story", false, "print the faults of a round that passes, too")
	patience   = flag.Duration("patience", firnproc.Patience, "how long to wait for what must happen by itself")
)

func TestNoFaultBreaksAPromise(t *testing.T) {
	eachSeed(t, func(r *round) {
		r.play(func(n *nemesis) { n.deal(func(dealt int) bool { return dealt < *faultCount }) })
	})
}

func eachSeed(t *testing.T, run func(*round)) {
	only, err := regexp.Compile(*onlyFaults)
	if err != nil {
		t.Fatal(err)
	}
	total := &tally{}
	t.Cleanup(func() {
		for _, what := range slices.Sorted(maps.Keys(total.counts)) {
			t.Logf("%8d  %s", total.counts[what], what)
		}
	})
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			if firnproc.Slowdown == 1 { // or else one round is all that two cores can carry
				t.Parallel()
			}
			deck := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !only.MatchString(f.name) })
			run(&round{t: t, seed: seed, tally: &tally{total: total}, deck: deck})
		})
	}
}

// A round is one seed's servers, clients and faults.
type round struct {
	*site
	*recorder
	t     *testing.T
	seed  uint64
	tally *tally
	lives atomic.Uint64 // of generators

	// These show that the brokers are working.
	transactionsCommitted, offsetsCommitted atomic.Int64

	// following counts the erasures that are not done.
	following sync.WaitGroup

	deck []fault // those that may be dealt
	// forgetAfter, if it is set, is how long records and quiet producers are kept.
	forgetAfter time.Duration
	// atRest, if it is set, runs when all clients have gone.
	atRest func(*nemesis)

	// working ends with the faults. What must then finish by itself goes on until
	// finishing ends, which is a failure.
	working, finishing context.Context
}

// play has the clients work until torment returns. Their history is judged even if
// the brokers never recover, since it may say why.
func (r *round) play(torment func(*nemesis)) {
	r.site, r.recorder = r.newSite(), newRecorder()
	r.createTopics()
	n := newNemesis(r)

	var stopWork, giveUp context.CancelFunc
	var workers, group sync.WaitGroup
	r.finishing, giveUp = context.WithCancel(r.t.Context())
	r.working, stopWork = context.WithCancel(r.finishing)
	defer func() {
		giveUp()
		workers.Wait()
		group.Wait()
		r.following.Wait()
		n.awaited.Wait()
		r.judge()
		if r.t.Failed() || *showStory {
			r.t.Logf("%s\n%s", r.site, &n.story)
		}
	}()
	for _, work := range []func(*rand.Rand){
		r.produce, r.produce, r.produce, r.transact, r.transact, r.transact, r.audit, r.audit, r.commit, r.lookUp, r.operate, r.erase, r.recreate,
	} {
		random := r.random()
		workers.Go(func() { work(random) })
	}
	for range 3 {
		random := r.random()
		group.Go(func() { r.serveInGroup(random) })
	}

	n.heal()
	torment(n)
	n.heal()
	n.until("every kind of work", func() error {
		return r.tally.lacks("erasures accepted", "trims", "configs changed", "replication factors changed", "topics made and deleted", "transactions aborted", "offsets looked up")
	})
	stopWork()
	n.await("the clients' last requests", workers.Wait)
	r.readToTheEnd(n)
	n.await("the last erasures", r.following.Wait)
	giveUp()
	group.Wait()
	if r.atRest != nil {
		r.atRest(n)
	}
	r.inspect(n)
}

// random returns a generator for one goroutine.
func (r *round) random() *rand.Rand { return rand.New(rand.NewPCG(r.seed, r.lives.Add(1))) }

// judge checks the history, and adds it up.
func (r *round) judge() {
	for _, t := range r.history.Topics {
		t.Lossy = t.Lossy && r.lostADisk
	}
	verdict := history.Check(&r.history)
	for _, anomaly := range verdict.Anomalies {
		r.t.Error("anomaly:", anomaly)
	}
	for reason, n := range verdict.Excused {
		r.tally.add("records passed over after "+string(reason), n)
	}
	if verdict.Excused[history.Superseded] == 0 || verdict.Excused[history.Expired] == 0 {
		r.t.Errorf("compaction or retention has removed nothing: %v", verdict.Excused)
	}
	acknowledged := 0
	for _, w := range r.history.Writes {
		if w.Acknowledged() {
			acknowledged++
		}
	}
	r.tally.add("writes acknowledged", acknowledged)
	r.tally.add("writes in doubt", len(r.history.Writes)-acknowledged)
	for _, s := range r.history.Scans {
		r.tally.add("records read", len(s.Records))
	}
	r.tally.add("offsets committed", int(r.offsetsCommitted.Load()))
	r.tally.add("transactions committed", int(r.transactionsCommitted.Load()))
}
