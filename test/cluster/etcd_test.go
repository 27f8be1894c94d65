package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firncluster"
)

// The tests that allow no fencing have a lease that a starved machine can keep.
const (
	longLease        = 8 * time.Second
	longLeaseSetting = "broker.session.timeout.ms=8000"
)

func TestBrokersServeWhileEtcdIsDownOrWipedAndNobodyIsFenced(t *testing.T) {
	s := newScene(t, longLeaseSetting)
	s.Settle(s.Brokers...)
	s.Etcd.Kill()
	for _, b := range s.Brokers {
		s.await("the broker's lease has run out", func() bool {
			status, err := b.Status()
			return err == nil && status.Etcd == "unreachable"
		})
	}
	s.load.advance()
	s.Etcd.Start()
	s.nobodyIsFenced()

	s.Etcd.Wipe()
	s.Etcd.Start()
	s.nobodyIsFenced()
	s.end()
}

// nobodyIsFenced watches for the one lease that a controller gives its peers to come back.
func (s *scene) nobodyIsFenced() {
	s.t.Helper()
	s.Settle(s.Brokers...)
	patience := time.After(longLease + time.Second)
	s.load.advance()
	<-patience
	s.carriesOn(s.Brokers...)
	if slices.ContainsFunc(s.Brokers, func(b *firncluster.Broker) bool { return strings.Contains(b.Log(), "fencing a broker") }) {
		s.t.Fatal("a broker has been fenced")
	}
}

func TestABrokerThatDiesWhileEtcdIsWipedIsRecovered(t *testing.T) {
	s := newScene(t)
	controller, _ := s.roles()
	s.Etcd.Wipe()
	controller.Destroy()
	s.Etcd.Start()
	s.carriesOn(s.Without(controller)...)
	s.end()
}

func TestANewClusterComesBackFromTheBucketAlone(t *testing.T) {
	s := newScene(t)
	s.Brokers[1].Do("", "topic", "alter", plainTopic, "-c", "retention.ms=123456789")
	s.load.advance()
	for _, b := range s.Brokers {
		b.Destroy()
	}
	s.Etcd.Wipe()
	s.Etcd.Start()

	// One has a node id of the old cluster's, at which the clients find the new.
	successors := []*firncluster.Broker{s.Add(), s.Brokers[2], s.Add()}
	for _, b := range successors {
		b.Start()
	}
	s.carriesOn(successors...)
	if described := successors[0].Do("", "topic", "describe", plainTopic); !strings.Contains(described, "123456789") || !strings.Contains(described, "4096") {
		t.Errorf("the topic has lost its configs:\n%s", described)
	}
	s.end()
}
