package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// A scenario is run once for each version of its APIs. Round n takes the nth
// version of each, or the last. Any other API is used at its last version.
type scenario struct {
	name string
	run  func(*script)
	apis []kmsg.Key
}

func each(apis ...kmsg.Key) []kmsg.Key { return apis }

var scenarios = slices.Concat(
	compactionScenarios, // first, since they wait the longest
	produceScenarios, fetchScenarios, offsetScenarios, topicScenarios, configScenarios, clusterScenarios,
	membershipScenarios, commitScenarios, transactionScenarios,
)

// parallelRounds hides the time that rounds spend waiting for a disk.
const parallelRounds = 8

func TestAnswersMatchKafka(t *testing.T) {
	kafka, firn := startBrokers(t)
	found := newFindings()
	planned := playAll(t, scenarios, firn.versions, func(t *testing.T, s scenario, r round) {
		found.add(t, s.name, r.play(t, kafka, s), r.play(t, firn, s))
	})

	found.judge(t, accepted)
	if found.rounds < planned {
		return // -run chose some, or one has failed
	}
	found.requireAll(t, accepted)
	for key, span := range firn.versions {
		for version := span.first; version <= span.last; version++ {
			if found.compared[apiVersion{key, version}] == 0 {
				t.Errorf("Firn advertises %s v%d, and no scenario sends it", key.Name(), version)
			}
		}
	}
	t.Logf("compared %d answers, at %d versions of %d APIs", found.answers, len(found.compared), len(firn.versions))
}

// playAll calls play in a subtest for each round, and returns how many there are.
func playAll(t *testing.T, scenarios []scenario, advertised map[kmsg.Key]span, play func(*testing.T, scenario, round)) (planned int) {
	var rounds errgroup.Group
	rounds.SetLimit(parallelRounds)
	for _, s := range scenarios {
		for _, versions := range s.rounds(t, advertised) {
			planned++
			r := round{prefix: fmt.Sprintf("r%d-", planned), versions: versions}
			rounds.Go(func() error {
				t.Run(s.name+s.label(versions), func(t *testing.T) { play(t, s, r) })
				return nil
			})
		}
	}
	_ = rounds.Wait() // a round reports to its own test
	return planned
}

// rounds returns the version of every API in each round.
func (s scenario) rounds(t *testing.T, advertised map[kmsg.Key]span) (rounds []map[kmsg.Key]int16) {
	count := int16(1)
	for _, key := range s.apis {
		span, ok := advertised[key]
		if !ok {
			t.Errorf("the scenario %q is for %s, which Firn does not advertise", s.name, key.Name())
			return nil
		}
		count = max(count, span.last-span.first+1)
	}
	for n := range count {
		versions := map[kmsg.Key]int16{}
		for key, span := range advertised {
			if versions[key] = span.last; slices.Contains(s.apis, key) {
				versions[key] = min(span.first+n, span.last)
			}
		}
		rounds = append(rounds, versions)
	}
	return rounds
}

func (s scenario) label(versions map[kmsg.Key]int16) (label string) {
	for _, key := range s.apis {
		label += fmt.Sprintf(" v%d", versions[key])
	}
	return label
}

type apiVersion struct {
	key     kmsg.Key
	version int16
}

// findings gathers the rounds, so that a difference at many versions is told once.
type findings struct {
	mu              sync.Mutex
	rounds, answers int
	compared        map[apiVersion]int
	differences     map[string]*difference
}

func newFindings() *findings {
	return &findings{compared: map[apiVersion]int{}, differences: map[string]*difference{}}
}

func (f *findings) add(t *testing.T, scenario string, kafka, firn []step) {
	names := func(steps []step) (names []string) {
		for _, s := range steps {
			names = append(names, s.name)
		}
		return names
	}
	if !slices.Equal(names(kafka), names(firn)) {
		t.Fatalf("the scenario took different steps:\nKafka: %q\nFirn:  %q", names(kafka), names(firn))
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.rounds++
	for i, s := range firn {
		f.answers++
		f.compared[s.apiVersion]++
		for _, d := range compare(s.key.Name(), kafka[i].answer, s.answer) {
			d.step = scenario + ": " + s.name
			if f.differences[d.String()] == nil {
				f.differences[d.String()] = &d
			}
			seen := f.differences[d.String()]
			seen.versions = append(seen.versions, s.version)
		}
	}
}

// judge fails for each difference that is not accepted.
func (f *findings) judge(t *testing.T, accepted []allowance) {
	var report strings.Builder
	for _, key := range slices.Sorted(maps.Keys(f.differences)) {
		if d := f.differences[key]; !slices.ContainsFunc(accepted, d.isAllowedBy) {
			slices.Sort(d.versions)
			fmt.Fprintf(&report, "\n%s, at versions %v", d, slices.Compact(d.versions))
		}
	}
	if report.Len() > 0 {
		t.Errorf("Firn's answers differ from Kafka's:%s", &report)
	}
}

// requireAll fails for each accepted difference that did not occur.
func (f *findings) requireAll(t *testing.T, accepted []allowance) {
	used := map[int]bool{}
	for _, d := range f.differences {
		used[slices.IndexFunc(accepted, d.isAllowedBy)] = true
	}
	for i, a := range accepted {
		if !used[i] {
			t.Errorf("this difference no longer occurs; remove it, here and in %s: %+v", manual, a)
		}
	}
}
