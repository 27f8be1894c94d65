package differential

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// In these a request names what its user may touch and what it may not. Whether
// a forbidden thing exists must not show.
var mixedScenarios = []scenario{
	{"mixed records", mixedRecords, each(kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.DeleteRecords)},
	{"mixed topics", mixedTopics, each(kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs)},
	{"mixed metadata", mixedMetadata, each(kmsg.Metadata)},
	{"mixed offsets", mixedOffsets, each(kmsg.OffsetCommit, kmsg.OffsetFetch)},
	{"mixed groups", mixedGroups, each(kmsg.DescribeGroups, kmsg.DeleteGroups, kmsg.FindCoordinator)},
	{"mixed transactions", mixedTransactions, each(kmsg.AddPartitionsToTxn, kmsg.TxnOffsetCommit)},
	{name: "odd requests", run: oddRequests},
	{name: "revoked", run: revoked},
	{name: "acks=0", run: refusedWithoutAcks},
}

// A mix is four topics. Its ACLs cover open and missing, and only open and secret exist.
type mix struct{ open, missing, secret, void topic }

func (s *script) mix() mix {
	m := mix{s.written("open"), topic{s.name("missing"), [16]byte{1, 1}}, s.written("secret"), topic{s.name("void"), [16]byte{2, 2}}}
	s.alias(m.missing.id, "missing")
	s.alias(m.void.id, "void")
	return m
}

func (m mix) acls(more ...acl) []acl {
	return append(more, onTopic(opAll, m.open.name), onTopic(opAll, m.missing.name))
}

// request joins the lists of one request for each topic.
func (m mix) request(about func(topic) kmsg.Request) kmsg.Request {
	return joined(about(m.secret), about(m.open), about(m.void), about(m.missing))
}

// joined returns the first request, with the lists of the others added to its own.
func joined(requests ...kmsg.Request) kmsg.Request {
	for _, other := range requests[1:] {
		for f, list := range reflect.ValueOf(requests[0]).Elem().Fields() {
			if list.Kind() == reflect.Slice {
				list.Set(reflect.AppendSlice(list, reflect.ValueOf(other).Elem().FieldByIndex(f.Index)))
			}
		}
	}
	return requests[0]
}

func mixedOutcomes(open, missing, void string) []expectation {
	return []expectation{outcomeOf("open", open), outcomeOf("missing", missing), outcomeOf("secret", topicRefused), outcomeOf("void", void)}
}

var byName = mixedOutcomes(served, noSuchTopic, topicRefused)

// byNameUntil is for an API that names topics by id from some version on. An id that is unknown has no name to check.
func (s *script) byNameUntil(key kmsg.Key, version int16) []expectation {
	if s.since(key, version) {
		return append(mixedOutcomes(served, noSuchID, noSuchID), field("*[secret].Topic", `""`))
	}
	return byName
}

func mixedRecords(s *script) {
	m := s.mix()
	u := s.user(m.acls()...)
	u.ask("produce", m.request(func(t topic) kmsg.Request { return produce(t, 0, plain(keyed("b"))) }), byName...)
	u.ask("produce a bad batch", produce(m.secret, 0, []byte("no batch")), outcome(topicRefused))
	u.ask("produce to no partition", produce(m.secret, 7, plain(keyed("b"))), outcome(topicRefused))
	u.ask("produce to an internal topic", produce(topic{name: offsetsTopic}, 0, plain(keyed("b"))), outcome(topicRefused))
	u.ask("fetch", m.request(func(t topic) kmsg.Request { return fetch(t, from(0, 0)) }), s.byNameUntil(kmsg.Fetch, 13)...)
	u.ask("fetch from no partition", fetch(m.secret, from(7, 0)), outcome(topicRefused))
	u.ask("fetch as a replica", with(fetch(m.secret, from(0, 0)), func(r *kmsg.FetchRequest) {
		if r.ReplicaID = 2; s.since(kmsg.Fetch, 15) {
			r.ReplicaState.ID = 2
		}
	}), outcome(topicRefused))
	u.ask("list offsets", m.request(func(t topic) kmsg.Request { return listOffsets(t, latest, 0) }), byName...)
	u.ask("list offsets twice", listOffsets(m.secret, latest, 0, 0), outcome(topicRefused))
	u.ask("epochs", m.request(func(t topic) kmsg.Request { return epochEnd(t, 0, -1, 0) }), byName...)
	u.ask("producers", m.request(func(t topic) kmsg.Request { return describeProducers(t, 0) }), byName...)
	u.ask("delete", m.request(func(t topic) kmsg.Request { return deleteRecords(t, 0, latest) }), byName...)
	s.ask("the end", listOffsets(m.secret, latest, 0), field("*.Offset", 1))
	s.ask("the start", listOffsets(m.secret, earliest, 0), field("*.Offset", 0))
}

func mixedTopics(s *script) {
	m := s.mix()
	u, looker := s.user(m.acls()...), s.user(prefixed(onTopic(opDescribe, s.prefix)))
	u.ask("grow", m.request(func(t topic) kmsg.Request { return grow(t, 2) }), byName...)
	u.ask("grow twice", joined(grow(m.secret, 2), grow(m.secret, 2)), outcome(invalid))
	u.ask("alter", m.request(func(t topic) kmsg.Request {
		return alterConfigs(topicResource, t.name, "retention.ms=-1", "segment.ms=5")
	}), byName...)
	u.ask("edit", m.request(func(t topic) kmsg.Request { return editConfigs(topicResource, t.name, set("segment.ms", "6")) }), byName...)
	u.ask("edit badly", editConfigs(topicResource, m.secret.name, set("segment.ms", "soon")), outcome(topicRefused))
	u.ask("describe", m.request(func(t topic) kmsg.Request { return retentionOf(t) }), byName...)
	u.ask("describe with the broker", joined(retentionOf(m.open), describeConfigs(brokerResource, "1")), outcomeOf("open", served), outcomeOf("1", clusterRefused))
	u.ask("describe loggers", describeConfigs(kmsg.ConfigResourceTypeBrokerLogger, "1"), outcome(clusterRefused))
	u.ask("describe a group", describeConfigs(kmsg.ConfigResourceTypeGroupConfig, s.name("g")), outcome(s.kafkaOrFirn(groupRefused, invalid)))

	u.ask("delete", m.request(func(t topic) kmsg.Request { return deleteTopics(topic{name: t.name}) }), byName...)
	looker.ask("delete what one may describe", deleteTopics(topic{name: m.secret.name}, topic{name: m.void.name}), outcomeOf("secret", topicRefused), outcomeOf("void", noSuchTopic))
	if s.since(kmsg.DeleteTopics, 6) {
		resp := u.ask("delete by id", deleteTopics(topic{id: m.secret.id}, topic{id: m.void.id}), outcomeOf("secret", topicRefused), outcomeOf("void", noSuchID))
		// The bytes, since the wording of a message is not compared.
		if resp != nil && bytes.Contains(resp.AppendTo(nil), []byte(m.secret.name)) {
			s.t.Errorf("the refusal of an id gives the topic's name away: %q", resp.AppendTo(nil))
		}
		looker.ask("delete by id what one may describe", deleteTopics(topic{id: m.secret.id}), outcome(topicRefused), field("*.Topic", `"secret"`))
	}

	s.topic("open", 1)
	u.ask("create", m.request(func(t topic) kmsg.Request { return createTopics(spec(t.name, 1, 1)) }), mixedOutcomes("TOPIC_ALREADY_EXISTS", served, topicRefused)...)
	u.ask("create badly", createTopics(spec("no spaces", 1, 1), spec(m.void.name, 0, 1, "segment.ms=soon")), outcome(topicRefused))
	u.ask("create twice", createTopics(spec(m.void.name, 1, 1), spec(m.void.name, 1, 1)), outcome(invalid))
	s.ask("what there is", metadata(m.secret.name, m.void.name), outcomeOf("void", noSuchTopic), lists("Partitions", "0"))
}

func mixedMetadata(s *script) {
	type request = kmsg.MetadataRequest
	m := s.mix()
	u := s.user(m.acls()...)
	mayCreate := func(names ...string) *request {
		return with(metadata(names...), func(r *request) { r.AllowAutoTopicCreation = true })
	}
	creators := map[string]*user{
		"by-topic":   s.user(onTopic(opCreate, s.name("by-topic")), onTopic(opDescribe, s.name("by-topic"))),
		"by-cluster": s.user(onCluster(opCreate), onTopic(opDescribe, s.name("by-cluster"))),
	}
	looker, blind := s.user(onTopic(opDescribe, m.void.name)), s.user(onCluster(opCreate), onTopic(opCreate, m.void.name))

	if s.since(kmsg.Metadata, 4) {
		u.ask("by name", m.request(func(t topic) kmsg.Request { return metadata(t.name) }), append(slices.Clone(byName), field("*[secret].TopicID", noID))...)
	}
	if s.since(kmsg.Metadata, 12) {
		u.ask("by id", m.request(func(t topic) kmsg.Request { return &request{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}}} }),
			append(mixedOutcomes(served, noSuchID, noSuchID), field("*[secret].Topic", null))...)
	}
	u.ask("an illegal name", mayCreate("no spaces"), outcome(topicRefused))
	u.ask("create with no ACL", mayCreate(m.void.name), outcome(topicRefused))
	looker.ask("create with only Describe", mayCreate(m.void.name), outcome(topicRefused))
	blind.ask("create without Describe", mayCreate(m.void.name), outcome(topicRefused))
	for name, creator := range creators {
		creator.send(mayCreate(s.name(name)))
	}
	s.until(func() error { return firstError(s.send(partitionsOf(s.name("by-topic"), s.name("by-cluster")))) })
	s.expect("what was created", s.send(partitionsOf(m.void.name)), outcome(noSuchTopic))
}

func mixedOffsets(s *script) {
	m, ada := s.mix(), s.member("g", "ada")
	u := s.user(m.acls(onGroup(opAll, ada.group))...)
	other := s.groupAt("other", m.open)
	u.ask("commit only what is forbidden", ada.commit(m.secret, offset(0, 5)), outcome(topicRefused))
	s.ask("which makes no group", &kmsg.ListGroupsRequest{}, lists("Groups", "other"))
	s.groupAt("g", m.secret)
	u.ask("commit", m.request(func(t topic) kmsg.Request { return ada.commit(t, offset(0, 5)) }), s.byNameUntil(kmsg.OffsetCommit, 10)...)
	u.ask("commit to no partition", ada.commit(m.secret, offset(7, 5)), outcome(topicRefused))

	want := mixedOutcomes(served, served, topicRefused)
	if s.since(kmsg.OffsetFetch, 10) {
		want = mixedOutcomes(served, noSuchID, noSuchID)
	}
	u.ask("fetch", fetchOffsets(ada.group, m.secret, m.open, m.void, m.missing), append(want, field("*[secret]*.Offset", -1))...)
	if s.since(kmsg.OffsetFetch, 2) {
		u.ask("fetch all", fetchOffsets(ada.group), outcome(served), lists("Topics", "open"))
	}
	if s.since(kmsg.OffsetFetch, 8) {
		u.ask("fetch two groups", joined(fetchOffsets(other, m.open), fetchOffsets(ada.group, m.open)), outcomeOf("g", served), outcomeOf("other", groupRefused))
	}
	u.ask("delete", m.request(func(t topic) kmsg.Request { return deleteOffsets(ada.group, t, 0) }), byName...)
	s.ask("what is left", fetchOffsets(ada.group, m.secret), field("*.Partitions[0].Offset", 1))
}

func mixedGroups(s *script) {
	t := s.topic("t", 1)
	groups := []string{s.groupAt("secret", t), s.groupAt("open", t), s.name("void"), s.name("missing")}
	u := s.user(onGroup(opAll, s.name("open")), onGroup(opAll, s.name("missing")), onID(opAll, s.name("open")))
	want := []expectation{outcomeOf("open", served), outcomeOf("secret", groupRefused), outcomeOf("void", groupRefused)}
	if s.since(kmsg.FindCoordinator, 4) {
		u.ask("find", findCoordinator(0, groups...), want...)
		u.ask("find transactions", findCoordinator(1, groups...), outcomeOf("open", served), outcomeOf("missing", idRefused))
	}
	u.ask("describe", describeGroups(groups...), want...)
	u.ask("delete", deleteGroups(groups...), append(want, outcomeOf("missing", "GROUP_ID_NOT_FOUND"))...)
	s.ask("what is left", &kmsg.ListGroupsRequest{}, lists("Groups", "secret"))

	nameless := s.member("g", "ada").but(noGroup)
	u.ask("join no group", nameless.joinRequest(), outcome(groupRefused))
	u.ask("a heartbeat in no group", nameless.heartbeat(), outcome(groupRefused))
}

func mixedTransactions(s *script) {
	m, x, ada := s.mix(), s.transactor("x"), s.member("g", "ada")
	u := s.user(m.acls(onID(opAll, x.name), onGroup(opRead, ada.group))...)
	u.ask("add", m.request(func(t topic) kmsg.Request { return x.add(t, 0) }), mixedOutcomes("OPERATION_NOT_ATTEMPTED", noSuchTopic, topicRefused)...)
	u.ask("none was added", x.describe(), field("*.State", `"Empty"`))
	u.ask("add the group", x.addGroup(ada.group), outcome(served))
	u.ask("commit", m.request(func(t topic) kmsg.Request { return x.commitFor(ada, t, offset(0, 5)) }), byName...)
	s.must(x.add(m.open, 0))
	s.must(x.add(m.secret, 0))
	u.ask("describe", joined(x.describe(), s.transactor("y").describe(), &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.name("void")}}),
		outcomeOf("x", served), outcomeOf("y", idRefused), outcomeOf("void", idRefused), lists("Topics", "open"))

	// A writer of the topic must not slip records into another's transaction.
	writer := s.user(m.acls()...)
	writer.ask("a transaction's batch with no id", with(x.produce(m.open, keyed("b")), func(r *kmsg.ProduceRequest) { r.TransactionID = nil }), outcome(idRefused))
	withID := func(t topic) *kmsg.ProduceRequest {
		return with(produce(t, 0, plain(keyed("b"))), func(r *kmsg.ProduceRequest) { r.TransactionID = &x.name })
	}
	writer.ask("a transaction's batch after a plain one", joined(withID(m.missing), x.produce(m.open, keyed("b"))), outcome(idRefused))
	writer.ask("a plain batch with an id", withID(m.open), outcome(served))
	x.commit()
	s.ask("what was committed", fetchOffsets(ada.group), lists("Topics", "open"))
}

// oddRequests are empty or wrong as well as forbidden.
func oddRequests(s *script) {
	t, x, u := s.topic("t", 1), s.transactor("x"), s.user()
	outsider := s.member("g", "ada")
	u.ask("elect everywhere", &kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis}, outcome(clusterRefused), lists("Topics"))
	u.ask("move an unknown topic", moveTo(s.name("void"), 0, []int32{1}), outcome(clusterRefused))
	u.ask("moves of a topic", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{
		{Topic: t.name, Partitions: []int32{0}},
	}}, outcome(clusterRefused))
	u.ask("all log dirs", &kmsg.DescribeLogDirsRequest{}, outcome(clusterRefused), lists("Dirs"))
	u.ask("a marker for an unknown topic", forceAbort(x, 0, s.unknownTopic(), 0), outcome(clusterRefused))
	u.ask("a bad ACL", createACLs(heldBy("", s.adaReads())), outcome(clusterRefused))
	u.ask("a bad credential", forget("", scram256), outcome(clusterRefused))
	u.ask("no timeout", initTransactions(x.name, 0), outcome(idRefused))
	u.ask("an empty transactional id", initTransactions("", transactionTimeoutMillis), outcome(idRefused))
	u.ask("end an unknown transaction", x.but(func(x *transactor) { x.name = s.name("void") }).end(true), outcome(idRefused))
	u.ask("commit in no group", outsider.but(noGroup).commit(t, offset(0, 1)), outcome(groupRefused))
	u.ask("offsets of an unknown group", fetchOffsets(outsider.group), outcome(groupRefused))
	u.ask("delete offsets of an unknown group", deleteOffsets(outsider.group, t, 0), outcome(groupRefused))
	u.ask("bad acks", with(produce(t, 0, plain(keyed("a"))), func(r *kmsg.ProduceRequest) { r.Acks = 2 }), outcome(topicRefused))
	u.ask("trim an internal topic", deleteRecords(topic{name: offsetsTopic}, 0, 0), outcome(topicRefused))
	u.ask("delete an internal topic", deleteTopics(topic{name: offsetsTopic}), outcome(topicRefused))
	u.ask("configs of an illegal name", describeConfigs(topicResource, "no spaces"), outcome(topicRefused))
	u.ask("configs of another broker", describeConfigs(brokerResource, "2"), outcome(clusterRefused))
	u.ask("a fetch that would wait", with(fetch(t, from(0, 0)), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 10*timeoutMillis }), outcome(topicRefused))
}

// revoked shows that neither a connection nor a fetch session remembers a right.
func revoked(s *script) {
	t := s.written("t")
	u := s.user(onTopic(opRead, t.name))
	id := u.ask("open a session", with(fetch(t, from(0, 1)), func(r *kmsg.FetchRequest) { r.SessionEpoch = 0 }), outcome(served)).(*kmsg.FetchResponse).SessionID
	next := func(epoch int32) *kmsg.FetchRequest {
		return with(fetch(t), func(r *kmsg.FetchRequest) { r.SessionID, r.SessionEpoch = id, epoch })
	}
	s.must(produce(t, 0, plain(keyed("b"))))
	s.user().ask("another user takes up the session", next(1), outcome(topicRefused), lists("Batches"))
	u.ask("its owner goes on", next(2), outcome(served), lists("Batches", "0"))
	s.must(deleteACLs(exactly(heldBy(u.principal(), onTopic(opRead, t.name)))))
	u.ask("in the session", next(3), outcome(topicRefused), lists("Batches"))
	u.ask("outside it", fetch(t, from(0, 0)), outcome(topicRefused))
}

// refusedWithoutAcks has no answer to carry the refusal, so the broker hangs up.
func refusedWithoutAcks(s *script) {
	t, u := s.topic("t", 1), s.user()
	u.ask("produce", with(produce(t, 0, plain(keyed("a"))), func(r *kmsg.ProduceRequest) { r.Acks = 0 }), outcome(closed))
	s.ask("the end", listOffsets(t, latest, 0), field("*.Offset", 0))
}
