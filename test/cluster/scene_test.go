package cluster

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firncluster"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

func TestMain(m *testing.M) {
	// The scenarios mostly wait for leases, so more of them fit than there are cores.
	// A broker that is starved loses its own.
	if err := flag.Set("test.parallel", strconv.Itoa(max(4/firnproc.Slowdown, 1))); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// brisk has failures noticed soon, and keeps a cluster light.
var brisk = []string{
	"broker.session.timeout.ms=2000", "group.initial.rebalance.delay.ms=0",
	"offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=3",
}

// A scene is a cluster under load.
type scene struct {
	*firncluster.Cluster
	t    *testing.T
	load *load
}

// newScene returns three brokers, each of which has acknowledged some of the load.
func newScene(t *testing.T, settings ...string) *scene {
	t.Helper()
	t.Parallel()
	return underLoad(t, firncluster.Start(t, 3, slices.Concat(brisk, settings)...), 3)
}

// newLoneScene returns one broker that runs without etcd, and the flags that would have it join.
func newLoneScene(t *testing.T, factor int) (s *scene, joining []string) {
	t.Helper()
	t.Parallel()
	c := firncluster.New(t, brisk...)
	b := c.Add()
	joining, b.Flags = b.Flags, nil
	b.Start()
	return underLoad(t, c, factor), joining
}

func underLoad(t *testing.T, c *firncluster.Cluster, factor int) *scene {
	t.Helper()
	s := &scene{c, t, startLoad(t, c, factor)}
	s.load.advance()
	return s
}

// carriesOn waits until some brokers serve every partition, and all clients have got
// further with them. It returns their controller.
func (s *scene) carriesOn(serving ...*firncluster.Broker) *firncluster.Broker {
	s.t.Helper()
	began := time.Now()
	s.Settle(serving...)
	settled := time.Now()
	s.load.advance()
	s.t.Logf("%d brokers settled in %.1f s, and the clients advanced in %.1f s", len(serving), settled.Sub(began).Seconds(), time.Since(settled).Seconds())
	return s.Settle(serving...)
}

// roles returns the controller of a whole cluster, and a broker that is not it.
func (s *scene) roles() (controller, other *firncluster.Broker) {
	s.t.Helper()
	controller = s.Settle(s.Brokers...)
	return controller, s.Without(controller)[0]
}

// end checks the clients' history, and the bucket.
func (s *scene) end() {
	s.t.Helper()
	s.load.verify()
	s.exits(0, s.Run("check"))
}

func (s *scene) exits(code int, r firnproc.Result) {
	s.t.Helper()
	if r.Code != code {
		s.t.Fatalf("firn exited %d, want %d:\n%s%s", r.Code, code, r.Stdout, r.Stderr)
	}
}

func failure(r firnproc.Result) error {
	if r.Code != 0 {
		return fmt.Errorf("firn exited %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
	}
	return nil
}

// prefix returns what the keys of a topic's objects start with.
func (s *scene) prefix(topic string) string {
	s.t.Helper()
	r := s.Run("inspect", topic, "--json")
	s.exits(0, r)
	var found struct{ Prefix string }
	must.Pass(s.t, json.Unmarshal([]byte(r.Stdout), &found))
	return found.Prefix
}

func (s *scene) await(what string, holds func() bool) {
	s.t.Helper()
	firnproc.Eventually(s.t, func() error {
		if !holds() {
			return errors.New("still waiting until " + what)
		}
		return nil
	})
}
