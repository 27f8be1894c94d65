package differential

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka reads this setting only at its start, and one more start costs too much.
func TestAResourceWithNoACLMayBeLeftOpen(t *testing.T) {
	firn := startSecuredFirn(t, "allow.everyone.if.no.acl.found=true")
	round{prefix: "r1-", versions: scenario{}.rounds(t, firn.versions)[0]}.play(t, firn, scenario{run: unlistedResources})
}

func unlistedResources(s *script) {
	open, named, under, barred := s.topic("open", 1), s.topic("named", 1), s.topic("under-a-prefix", 1), s.topic("barred", 1)
	u := s.user()
	s.must(createACLs(
		heldBy(s.ada(), onTopic(opWrite, named.name)), heldBy(s.ada(), prefixed(onTopic(opWrite, s.name("under")))),
		heldBy(s.ada(), denied(onTopic(opWrite, barred.name))), heldBy(s.ada(), onGroup(opRead, open.name)),
	))
	// Any ACL closes its resource, whomever and whatever it is about.
	u.ask("topics", metadata(open.name, named.name, under.name, barred.name),
		outcomeOf("open", served), outcomeOf("named", topicRefused), outcomeOf("under-a-prefix", topicRefused), outcomeOf("barred", topicRefused))
	s.anonymous().ask("anonymous", produce(open, 0, plain(keyed("a"))), outcome(served))
	u.ask("the cluster", guardedRequest(), outcome(served))

	s.must(createACLs(heldBy(s.ada(), onCluster(opCreate))))
	u.ask("the cluster, once it has an ACL", guardedRequest(), outcome(clusterRefused))
	u.ask("a producer id", kmsg.NewPtrInitProducerIDRequest(), outcome(served))

	s.must(createACLs(heldBy(s.ada(), onTopic(opRead, "*"))))
	u.ask("topics, under a wildcard", metadata(open.name), outcome(topicRefused))
	u.ask("a producer id, under a wildcard", kmsg.NewPtrInitProducerIDRequest(), outcome(clusterRefused))
}
