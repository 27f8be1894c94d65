package cluster

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firncluster"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

func TestALeaderIsKilledAndItsDiskDeleted(t *testing.T) {
	s := newScene(t)
	_, victim := s.roles()
	victim.Destroy()
	s.carriesOn(s.Without(victim)...)
	victim.Start()
	controller := s.carriesOn(s.Brokers...)

	// This one is back before its peers have missed it.
	controller.Destroy()
	controller.Start()
	s.carriesOn(s.Brokers...)
	s.end()
}

func TestABrokerThatIsPausedPastItsLeaseRejoinsByItself(t *testing.T) {
	s := newScene(t)
	controller, _ := s.roles()
	s.outlasts(controller, controller.Pause)
	s.end()
}

func TestABrokerIsCutOffFromEtcdOnly(t *testing.T) {
	s := newScene(t)
	controller, _ := s.roles()
	s.outlasts(controller, controller.CutFromEtcd)
	s.end()
}

func TestABrokerIsCutOffFromTheBucketOnly(t *testing.T) {
	s := newScene(t)
	controller, _ := s.roles()
	s.outlasts(controller, controller.CutFromBucket)
	s.end()
}

// outlasts requires a broker's peers to fence it and serve in its place during a
// fault, and the same process to take its share again afterwards.
func (s *scene) outlasts(victim *firncluster.Broker, fault func() (mend func())) {
	s.t.Helper()
	mend := fault()
	s.carriesOn(s.Without(victim)...)
	mend()
	s.carriesOn(s.Brokers...)
	if victim.Fencings() == 0 {
		s.t.Errorf("node %d does not say that it was fenced", victim.Node)
	}
}

// commitsManifest matches the write by which a partition is released, drained or claimed.
func commitsManifest(r s3proxy.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.Key, "/manifest")
}

func TestTheControllerIsKilledInTheMiddleOfAMove(t *testing.T) {
	s := newScene(t)
	controller, _ := s.roles()
	newcomer := s.Add()
	claims, releases := newcomer.Hold(commitsManifest), controller.Hold(commitsManifest)
	newcomer.Launch()
	s.await("some partitions are released and unclaimed, and the controller's are still its own", func() bool { return claims.Caught() && releases.Caught() })

	controller.Destroy()
	claims.Release()
	s.carriesOn(s.Without(controller)...)
	releases.Release() // the dead controller's writes land late
	s.carriesOn(s.Without(controller)...)
	s.end()
}

func TestTwoPeersRecoverOneJournalAtOnce(t *testing.T) {
	s := newScene(t)
	_, victim := s.roles()
	manifests := s.manifestsOf(victim)

	// The first peer to drain the journal gets as far as its commits.
	var first atomic.Pointer[firncluster.Broker]
	holds := map[*firncluster.Broker]*firncluster.Hold{}
	for _, b := range s.Without(victim) {
		holds[b] = b.Hold(func(r s3proxy.Request) bool {
			return commitsManifest(r) && slices.Contains(manifests, r.Key) && (first.CompareAndSwap(nil, b) || first.Load() == b)
		})
	}
	victim.Destroy()
	s.await("a peer drains the journal", func() bool { return first.Load() != nil })
	slow := first.Load()
	wake := slow.Pause()
	s.carriesOn(s.Without(victim, slow)...)

	wake()
	holds[slow].Release()
	s.await("the bucket refuses the first peer's commit", func() bool {
		return slices.ContainsFunc(slow.Proxy.Requests(), func(r s3proxy.Request) bool {
			return slices.Contains(manifests, r.Key) && r.Status == http.StatusPreconditionFailed
		})
	})
	s.carriesOn(s.Without(victim)...)
	s.end()
}

// manifestsOf returns the keys of the manifests of the load's partitions that a broker leads.
func (s *scene) manifestsOf(b *firncluster.Broker) (keys []string) {
	s.t.Helper()
	prefixes := map[string]string{plainTopic: s.prefix(plainTopic), atomicTopic: s.prefix(atomicTopic)}
	s.await("the broker leads a partition", func() bool {
		status, _ := b.Status() // which is empty if it fails
		for _, p := range status.Partitions {
			if prefix, ok := prefixes[p.Topic]; ok && p.Leader == b.Node {
				keys = append(keys, fmt.Sprint(prefix, p.Partition, "/manifest"))
			}
		}
		return len(keys) > 0
	})
	return keys
}

func TestFactorTwoOnOneBrokerSurvivesAKillAndADeletedDisk(t *testing.T) {
	s, _ := newLoneScene(t, 2)
	b := s.Brokers[0]
	b.Destroy()
	if r := b.Refused(); !strings.Contains(r.Stderr, "--take-over") {
		t.Fatalf("the refusal does not name --take-over:\n%s", r.Stderr)
	}
	b.Flags = []string{"--take-over"}
	b.Start()
	s.carriesOn(b)
	s.end()
}
