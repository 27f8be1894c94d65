package differential

import "github.com/twmb/franz-go/pkg/kmsg"

// In these an answer says more to a user who may do more.
var listScenarios = []scenario{
	{"listed topics", listedTopics, each(kmsg.Metadata)},
	{name: "listed partitions", run: listedPartitions},
	{"listed groups", listedGroups, each(kmsg.ListGroups, kmsg.DescribeGroups, kmsg.ListTransactions)},
	{"cluster operations", clusterOperations, each(kmsg.DescribeCluster)},
	{"configs of a new topic", configsOfANewTopic, each(kmsg.CreateTopics)},
}

// notAsked stands in a bit field of operations that is not filled in.
const notAsked = -1 << 31

func listedTopics(s *script) {
	a, b := s.topic("a", 1), s.topic("b", 1)
	u := s.user(onTopic(opWrite, a.name), onTopic(opAlterConfigs, a.name), onTopic(opCreate, b.name), onCluster(opAlter))
	owner, operator := s.user(onTopic(opAll, b.name), denied(onTopic(opDelete, b.name)), onCluster(opCreate)), s.user(onCluster(opAll))
	u.ask("all", metadata(), outcome(served), lists("Topics", "a"))
	operator.ask("all, with every right to the cluster", metadata(), outcome(served), lists("Topics"))
	s.anonymous().ask("all, anonymously", metadata(), lists("Topics"), field(".Brokers*.Port", "the plaintext listener's"))
	if !s.since(kmsg.Metadata, 8) {
		return
	}

	req := with(metadata(a.name, b.name), func(r *kmsg.MetadataRequest) {
		r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
	})
	mine := u.ask("operations", req,
		field("*[a].AuthorizedOperations", operations(opWrite, opDescribe, opAlterConfigs, opDescribeConfigs)), field("*[b].AuthorizedOperations", notAsked))
	owners := owner.ask("an owner's operations", req,
		field("*[b].AuthorizedOperations", operations(opRead, opWrite, opCreate, opAlter, opDescribe, opDescribeConfigs, opAlterConfigs)))
	if !s.since(kmsg.Metadata, 11) { // which leaves the cluster to DescribeCluster
		s.expect("operations", mine, field(".AuthorizedOperations", operations(opAlter, opDescribe)))
		s.expect("an owner's operations", owners, field(".AuthorizedOperations", 0))
	}
}

func listedPartitions(s *script) {
	type request = kmsg.DescribeTopicPartitionsRequest
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	a, b, c := s.topic("a", 2), s.topic("b", 2), s.topic("c", 2)
	u := s.user(onTopic(opRead, a.name), onTopic(opDescribe, c.name), onTopic(opDescribe, s.name("missing")))
	u.ask("all", partitionsOf(), outcome(served), lists("Topics", "a", "c"), field("*[a].AuthorizedOperations", operations(opRead, opDescribe)))
	u.ask("named", partitionsOf(a.name, b.name, s.name("missing"), s.name("void")),
		outcomeOf("a", served), outcomeOf("b", topicRefused), outcomeOf("missing", noSuchTopic), outcomeOf("void", topicRefused), field("*[b].TopicID", noID))
	u.ask("a page ends before a forbidden topic", with(partitionsOf(), func(r *request) { r.ResponsePartitionLimit = 2 }), hides("b"), field(".NextCursor.Topic", `"c"`))
	u.ask("a page of named topics", with(partitionsOf(a.name, b.name, c.name), func(r *request) { r.ResponsePartitionLimit = 1 }), outcomeOf("b", topicRefused))
	u.ask("a page of named topics ends before a forbidden one", with(partitionsOf(a.name, b.name, c.name), func(r *request) { r.ResponsePartitionLimit = 2 }), field(".NextCursor.Topic", `"c"`))
	u.ask("a page of named topics begins after it", with(partitionsOf(a.name, b.name, c.name), func(r *request) { r.Cursor = &cursor{Topic: c.name} }), lists("Topics", "c"))
	u.ask("from a forbidden topic", with(partitionsOf(), func(r *request) { r.Cursor = &cursor{Topic: b.name, Partition: 1} }), lists("Topics", "c"))
}

func listedGroups(s *script) {
	t := s.topic("t", 1)
	a, b := s.groupAt("a", t), s.groupAt("b", t)
	x, y := s.transactor("x"), s.transactor("y")
	u, operator := s.user(onGroup(opRead, a), onID(opWrite, x.name)), s.user(onCluster(opDescribe), denied(onGroup(opDescribe, b)))
	u.ask("groups", &kmsg.ListGroupsRequest{}, outcome(served), lists("Groups", "a"))
	operator.ask("groups, with Describe on the cluster", &kmsg.ListGroupsRequest{}, lists("Groups", "a", "b"))
	u.ask("transactions", kmsg.NewPtrListTransactionsRequest(), outcome(served), lists("TransactionStates", "x"))
	u.ask("transactions by producer", &kmsg.ListTransactionsRequest{ProducerIDFilters: []int64{y.id}, DurationFilterMillis: -1}, lists("TransactionStates"))
	operator.ask("transactions, with Describe on the cluster", kmsg.NewPtrListTransactionsRequest(), lists("TransactionStates"))
	if s.since(kmsg.DescribeGroups, 3) {
		u.ask("operations", with(describeGroups(a, b), func(r *kmsg.DescribeGroupsRequest) { r.IncludeAuthorizedOperations = true }),
			field("*[a].AuthorizedOperations", operations(opRead, opDescribe)), field("*[b].AuthorizedOperations", notAsked))
	}
}

func clusterOperations(s *script) {
	const bits = ".ClusterAuthorizedOperations"
	req := &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true}
	all, some, blind := s.user(onCluster(opAll)), s.user(onCluster(opDescribe), onCluster(opAlterConfigs)), s.user(onCluster(opCreate))
	all.ask("all", req, field(bits, operations(opCreate, opAlter, opDescribe, opClusterAction, opDescribeConfigs, opAlterConfigs, opIdempotentWrite)))
	some.ask("some", req, field(bits, operations(opDescribe, opDescribeConfigs, opAlterConfigs)))
	blind.ask("without Describe", req, field(bits, 0))
}

func configsOfANewTopic(s *script) {
	if !s.since(kmsg.CreateTopics, 5) {
		return
	}
	a, b := s.name("a"), s.name("b")
	s.user(onCluster(opCreate), onTopic(opDescribeConfigs, a)).ask("create", createTopics(spec(a, 1, 1), spec(b, 1, 1)), outcome(served),
		field("*[a].Configs[cleanup.policy].Value", `"delete"`), field("*[b].ConfigErrorCode", topicRefused), lacks("*[b].Configs*"))
}
