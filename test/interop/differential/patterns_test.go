package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var patternScenarios = []scenario{
	{name: "patterns", run: patterns},
	{name: "every user", run: everyUser},
	{name: "implied operations", run: impliedOperations},
	{name: "cluster shortcuts", run: clusterShortcuts},
	{name: "idempotent writers", run: idempotentWriters},
}

// A ruling is what some ACLs make of a request.
type ruling struct {
	step    string
	acls    []acl
	outcome string
}

func (s *script) rule(req kmsg.Request, rulings []ruling) {
	s.t.Helper()
	var users []*user
	for _, r := range rulings {
		users = append(users, s.user(r.acls...))
	}
	for i, r := range rulings {
		users[i].ask(r.step, req, outcome(r.outcome))
	}
}

func patterns(s *script) {
	const here, elsewhere = "127.0.0.1", "127.0.0.2"
	t := s.topic("orders", 1)
	read := func(name string) acl { return onTopic(opRead, name) }
	it, start, all := read(t.name), prefixed(read(s.name("ord"))), read("*")
	s.rule(fetch(t, from(0, 0)), []ruling{
		{"literal", needs(it), served},
		{"literal, the start of the name", needs(read(s.name("ord"))), topicRefused},
		{"literal, in capitals", needs(read(strings.ToUpper(t.name))), topicRefused},
		{"literal, ending in a star", needs(read(s.name("ord*"))), topicRefused},
		{"wildcard", needs(all), served},
		{"prefix", needs(start), served},
		{"prefix, the whole name", needs(prefixed(it)), served},
		{"prefix, longer than the name", needs(prefixed(read(t.name + "s"))), topicRefused},
		{"prefix, a star", needs(prefixed(all)), topicRefused},
		{"prefix, among others that sort near it", needs(prefixed(read(s.name("o"))), prefixed(read(s.name("orb"))), prefixed(read(s.name("ordeal")))), served},
		{"a group of that name", needs(onGroup(opRead, t.name), onGroup(opAll, "*")), topicRefused},
		{"every operation", needs(withOperation(opAll, it)), served},

		{"this host", needs(fromHost(here, it)), served},
		{"another host", needs(fromHost(elsewhere, it)), topicRefused},
		{"this host by name", needs(fromHost("localhost", it)), topicRefused},
		{"this network", needs(fromHost("127.0.0.0/30", it)), served},
		{"this network, by another of its hosts", needs(fromHost(elsewhere+"/30", it)), served},
		{"another network", needs(fromHost("127.0.0.4/30", it)), topicRefused},
		{"every IPv6 host", needs(fromHost("::/0", it)), topicRefused},
		{"denied to this network", needs(it, denied(fromHost("127.0.0.0/8", it))), topicRefused},
		{"denied to this host", needs(it, denied(fromHost(here, it))), topicRefused},
		{"denied to another host", needs(it, denied(fromHost(elsewhere, it))), served},

		{"only a denial of something else", needs(denied(withOperation(opWrite, it))), topicRefused},
		{"denied by name, allowed by wildcard", needs(all, denied(it)), topicRefused},
		{"denied by wildcard, allowed by name", needs(it, denied(all)), topicRefused},
		{"denied by prefix, allowed by name", needs(it, denied(start)), topicRefused},
		{"denied by a short prefix, allowed by a long one", needs(start, denied(prefixed(read(s.name("o"))))), topicRefused},
		{"denied every operation", needs(it, denied(withOperation(opAll, it))), topicRefused},
		{"denied one of all operations", needs(withOperation(opAll, it), denied(it)), topicRefused},
		{"denied another topic", needs(all, denied(read(s.name("other")))), served},
		{"denied Describe", needs(it, denied(withOperation(opDescribe, it))), served},
	})
}

// everyUser allows no Write, which would give the users of other rounds a producer id.
func everyUser(s *script) {
	public, barred, guests := s.topic("public", 1), s.topic("barred", 1), s.topic("guests", 1)
	u, banned := s.user(onTopic(opRead, barred.name)), s.user(denied(onTopic(opRead, public.name)))
	s.must(createACLs(
		heldBy("User:*", onTopic(opRead, public.name)), heldBy("User:*", denied(onTopic(opRead, barred.name))),
		heldBy("User:ANONYMOUS", onTopic(opRead, guests.name)),
		heldBy("Group:"+u.name, onTopic(opRead, guests.name)), heldBy("Group:*", onTopic(opRead, guests.name)), heldBy("user:"+u.name, onTopic(opRead, guests.name)),
	))
	req := joined(fetch(public, from(0, 0)), fetch(barred, from(0, 0)), fetch(guests, from(0, 0)))
	u.ask("a user", req, outcomeOf("public", served), outcomeOf("barred", topicRefused), outcomeOf("guests", topicRefused))
	banned.ask("a user who is denied", req, outcome(topicRefused), outcomeOf("public", topicRefused))
	s.anonymous().ask("anonymous", req, outcomeOf("public", served), outcomeOf("barred", topicRefused), outcomeOf("guests", served))
	s.ask("the super user", req, outcome(served))
}

func impliedOperations(s *script) {
	t := s.topic("t", 1)
	may := func(op operation) acl { return onTopic(op, t.name) }
	s.rule(listOffsets(t, latest, 0), []ruling{
		{"Describe by Read", needs(may(opRead)), served},
		{"Describe by Write", needs(may(opWrite)), served},
		{"Describe by Delete", needs(may(opDelete)), served},
		{"Describe by Alter", needs(may(opAlter)), served},
		{"Describe by a Read that is denied too", needs(may(opRead), denied(may(opRead))), served},
		{"Describe, with Read denied", needs(may(opDescribe), denied(may(opRead))), served},
		{"Describe denied, with Read", needs(may(opRead), denied(may(opDescribe))), topicRefused},
	})
	s.rule(retentionOf(t), []ruling{
		{"DescribeConfigs by AlterConfigs", needs(may(opAlterConfigs)), served},
		{"DescribeConfigs, with AlterConfigs denied", needs(may(opDescribeConfigs), denied(may(opAlterConfigs))), served},
		{"DescribeConfigs on the cluster", needs(onCluster(opAll)), topicRefused},
	})
}

func clusterShortcuts(s *script) {
	t, name := s.topic("t", 1), s.name("new")
	dry := with(createTopics(spec(name, 1, 1)), func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true })
	s.rule(dry, []ruling{
		{"create", needs(onCluster(opCreate)), served},
		{"create, denied on the topic", needs(onCluster(opCreate), denied(onTopic(opCreate, name))), served},
		{"create, denied on the cluster", needs(denied(onCluster(opCreate)), onTopic(opCreate, name)), served},
		{"create with Alter", needs(onCluster(opAlter)), topicRefused},
	})
	s.rule(epochEnd(t, 0, -1, 0), []ruling{
		{"epochs", needs(onCluster(opClusterAction)), served},
		{"epochs with Describe", needs(onCluster(opDescribe)), topicRefused},
	})
	s.rule(forceAbort(s.transactor("x").write(t, keyed("a")), 0, t, 0), []ruling{
		{"markers with every right to the topic", needs(onTopic(opAll, t.name)), clusterRefused},
		{"markers", needs(onCluster(opClusterAction)), served},
	})
	s.rule(grow(t, 2), []ruling{{"grow", needs(onCluster(opAll)), topicRefused}})
	s.rule(deleteRecords(t, 0, 0), []ruling{{"delete records", needs(onCluster(opAll)), topicRefused}})
	s.rule(deleteTopics(topic{name: s.topic("u", 1).name}), []ruling{
		{"delete without Describe", needs(onTopic(opDelete, s.name("u")), denied(onTopic(opDescribe, s.name("u")))), topicRefused},
		{"delete", needs(onCluster(opDelete), denied(onTopic(opAll, s.name("u")))), served},
	})
}

// idempotentWriters get a producer id if there is any topic that they could write to.
func idempotentWriters(s *script) {
	write := func(name string) acl { return onTopic(opWrite, s.name(name)) }
	all := onTopic(opWrite, "*")
	s.rule(kmsg.NewPtrInitProducerIDRequest(), []ruling{
		{"IdempotentWrite", needs(onCluster(opIdempotentWrite)), served},
		{"IdempotentWrite denied", needs(denied(onCluster(opIdempotentWrite)), write("a")), served},
		{"every operation", needs(withOperation(opAll, write("a"))), served},
		{"a transactional id", needs(onID(opWrite, s.name("a"))), clusterRefused},
		{"another host", needs(fromHost("127.0.0.2", write("a"))), clusterRefused},
		{"one of two denied", needs(write("a"), write("b"), denied(write("a"))), served},
		{"a wildcard, and a prefix denied", needs(all, denied(prefixed(write("")))), served},
		{"a wildcard denied", needs(write("a"), all, denied(all)), clusterRefused},
		{"a name under a denied prefix", needs(write("ab"), denied(prefixed(write("a")))), clusterRefused},
		{"a prefix under a denied prefix", needs(prefixed(write("ab")), denied(prefixed(write("a")))), clusterRefused},
		{"a prefix over a denied prefix", needs(prefixed(write("a")), denied(prefixed(write("ab")))), served},
		{"a prefix, and that name denied", needs(prefixed(write("a")), denied(write("a"))), served},
	})
	s.rule(initTransactions(s.name("x"), transactionTimeoutMillis), []ruling{{"for transactions", needs(onCluster(opIdempotentWrite), all), idRefused}})
}
