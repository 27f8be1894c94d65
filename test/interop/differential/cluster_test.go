package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var clusterScenarios = []scenario{
	{"api versions", apiVersions, each(kmsg.ApiVersions)},
	{"metadata", metadataGoodAndBad, each(kmsg.Metadata)},
	{"describe cluster", describeCluster, each(kmsg.DescribeCluster)},
	{"describe partitions", describePartitions, each(kmsg.DescribeTopicPartitions)},
	{"log dirs", logDirs, each(kmsg.DescribeLogDirs)},
	{"reassignments", reassignments, each(kmsg.ListPartitionReassignments)},
	{"reassign", reassign, each(kmsg.AlterPartitionAssignments)},
	{"elections", elections, each(kmsg.ElectLeaders)},
	{"acls", aclsAreOff, each(kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs)},
	{"sasl", saslIsOff, each(kmsg.SASLHandshake, kmsg.SASLAuthenticate)},
	{"users", usersWithoutSASL, each(kmsg.DescribeUserSCRAMCredentials, kmsg.AlterUserSCRAMCredentials, kmsg.DescribeClientQuotas)},
}

func apiVersions(s *script) {
	from := func(software, version string) *kmsg.ApiVersionsRequest {
		return &kmsg.ApiVersionsRequest{ClientSoftwareName: software, ClientSoftwareVersion: version}
	}
	s.ask("good", from("a-client", "1.0"))
	s.ask("bad software name", from("a client", "1.0"))
	s.ask("no software version", from("a-client", ""))

	future := with(from("a-client", "1.0"), func(r *kmsg.ApiVersionsRequest) { r.Version = 100 })
	s.connection().write(future)
	s.note("unknown version", kmsg.ApiVersions, s.conn.read(future))
	s.ask("the connection is still open", metadata(offsetsTopic))

	unknown := with(metadata(), func(r *kmsg.MetadataRequest) { r.Version = 100 })
	s.conn.write(unknown)
	s.note("unknown version of another API", kmsg.ApiVersions, s.conn.read(unknown))
}

// metadata creates nothing, from version 4 on. With no names it asks for every topic.
func metadata(names ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func metadataGoodAndBad(s *script) {
	type request = kmsg.MetadataRequest
	t, unknown := s.topic("t", 3), s.unknownTopic()
	asking := func(topics ...kmsg.MetadataRequestTopic) *request {
		return &request{Topics: append([]kmsg.MetadataRequestTopic{}, topics...)}
	}
	creating := func(r *request) { r.AllowAutoTopicCreation = true }
	s.ask("every topic", metadata())
	s.ask("an empty list", asking())
	s.ask("named twice", metadata(t.name, t.name))
	s.ask("operations", with(metadata(t.name), func(r *request) {
		r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
	}))
	s.ask("illegal names, to be created", with(metadata("no spaces", ""), creating))
	if s.since(kmsg.Metadata, 4) {
		s.ask("unknown and illegal", metadata(unknown.name, t.name, "no spaces"))
	}
	if s.since(kmsg.Metadata, 10) {
		step := "by id" + s.before(kmsg.Metadata, 12)
		s.ask(step, asking(kmsg.MetadataRequestTopic{TopicID: t.id}, kmsg.MetadataRequestTopic{TopicID: unknown.id}))
		s.ask(step+", with another name", asking(kmsg.MetadataRequestTopic{TopicID: t.id, Topic: &unknown.name}))
	}

	s.ask("auto-creation", with(metadata(s.name("auto")), creating))
	auto := s.lookUp("auto")
	s.behind = true
	s.ask("once created", metadata(auto.name))
}

func describeCluster(s *script) {
	type request = kmsg.DescribeClusterRequest
	s.ask("operations and fenced brokers", &request{EndpointType: 1, IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true})
	for endpoint := range int8(4) {
		s.ask(fmt.Sprint("endpoint type ", endpoint), &request{EndpointType: endpoint})
	}
}

// partitionsOf asks for every topic if it is given none.
func partitionsOf(topics ...string) *kmsg.DescribeTopicPartitionsRequest {
	req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 2000}
	for _, t := range topics {
		req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: t})
	}
	return req
}

func describePartitions(s *script) {
	a, b := s.topic("a", 3), s.topic("b", 2)
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	try := func(name string, limit int32, from *cursor, topics ...string) {
		req := partitionsOf(topics...)
		req.ResponsePartitionLimit, req.Cursor = limit, from
		s.ask(name, req)
	}
	try("every topic", 2000, nil)
	try("named, one twice", 10, nil, b.name, a.name, a.name)
	try("unknown and illegal", 10, nil, s.unknownTopic().name, "no spaces", b.name)
	try("a page ends within a topic", 2, nil, a.name, b.name)
	try("a page ends with a topic", 3, nil, a.name, b.name)
	try("a page ends with the last topic", 5, nil, a.name, b.name)
	try("no room", 0, nil, a.name)
	try("from a cursor", 2, &cursor{Topic: a.name, Partition: 2}, a.name, b.name)
	try("from the second topic", 10, &cursor{Topic: b.name}, a.name, b.name)
	try("from past the last partition", 10, &cursor{Topic: a.name, Partition: 7}, a.name, b.name)
	try("from a negative partition", 10, &cursor{Topic: a.name, Partition: -1}, a.name)
	try("from a topic not named", 10, &cursor{Topic: b.name}, a.name)
}

func logDirs(s *script) {
	t := s.filled()
	type asked = []kmsg.DescribeLogDirsRequestTopic
	s.ask("some partitions", &kmsg.DescribeLogDirsRequest{Topics: asked{{Topic: t.name, Partitions: []int32{0, 2, 2, 7}}}})
	s.ask("unknown topic", &kmsg.DescribeLogDirsRequest{Topics: asked{{Topic: s.unknownTopic().name, Partitions: []int32{0}}}})
	s.ask("no partitions", &kmsg.DescribeLogDirsRequest{Topics: asked{{Topic: t.name}}})
	s.ask("no topics", &kmsg.DescribeLogDirsRequest{Topics: asked{}})

	all := s.send(&kmsg.DescribeLogDirsRequest{}).(*kmsg.DescribeLogDirsResponse)
	for _, described := range all.Dirs[0].Topics {
		if described.Topic == offsetsTopic || described.Topic == "__transaction_state" {
			for i := range described.Partitions {
				described.Partitions[i].Size = 0 // other rounds write there, and each broker in its own format
			}
		}
	}
	s.note("every topic", kmsg.DescribeLogDirs, all)
}

func reassignments(s *script) {
	type request = kmsg.ListPartitionReassignmentsRequest
	s.ask("all", &request{TimeoutMillis: timeoutMillis})
	s.ask("some", &request{TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{
		{Topic: s.topic("t", 1).name, Partitions: []int32{0, 1}}, {Topic: s.unknownTopic().name, Partitions: []int32{0}},
	}})
}

func moveTo(topic string, partition int32, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}}},
	}}
}

func reassign(s *script) {
	t := s.topic("t", 1).name
	s.ask("where it is", moveTo(t, 0, []int32{1}))
	s.ask("cancel", moveTo(t, 0, nil))
	s.ask("no broker", moveTo(t, 0, []int32{}))
	s.ask("unknown broker", moveTo(t, 0, []int32{2}))
	s.ask("broker twice", moveTo(t, 0, []int32{1, 1}))
	s.ask("unknown partition", moveTo(t, 1, []int32{1}))
	s.ask("unknown topic", moveTo(s.unknownTopic().name, 0, []int32{1}))
}

func elections(s *script) {
	topics := []kmsg.ElectLeadersRequestTopic{{Topic: s.topic("t", 1).name, Partitions: []int32{0, 1}}, {Topic: s.unknownTopic().name, Partitions: []int32{0}}}
	s.ask("preferred", &kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis, Topics: topics})
	s.ask("unclean", &kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis, Topics: topics, ElectionType: 1})
}

func aclsAreOff(s *script) {
	const kind, pattern, read, allow = kmsg.ACLResourceTypeTopic, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLOperationRead, kmsg.ACLPermissionTypeAllow
	acl := kmsg.CreateACLsRequestCreation{ResourceType: kind, ResourceName: "t", ResourcePatternType: pattern, Principal: "User:ada", Host: "*", Operation: read, PermissionType: allow}
	filter := kmsg.DeleteACLsRequestFilter{ResourceType: kind, ResourcePatternType: pattern, Operation: read, PermissionType: allow}
	s.ask("describe", &kmsg.DescribeACLsRequest{ResourceType: kind, ResourcePatternType: pattern, Operation: read, PermissionType: allow})
	s.ask("create two", &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{acl, acl}})
	s.ask("create none", &kmsg.CreateACLsRequest{})
	s.ask("delete two", &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{filter, filter}})
	s.ask("delete none", &kmsg.DeleteACLsRequest{})
}

func saslIsOff(s *script) {
	s.ask("handshake", handshake("PLAIN"))
	s.ask("token", plainToken("", "ada", "secret"))
	s.ask("the connection is still open", metadata(offsetsTopic))
}

// usersWithoutSASL is how users are made before a listener asks for them.
func usersWithoutSASL(s *script) {
	ada := s.name("ada")
	s.ask("create", upsert(credential(ada, scram256, "secret")))
	s.ask("describe", describeUsers(ada, s.name("bob")))
	s.ask("quotas", quotasOf(ada))
	s.ask("all quotas", &kmsg.DescribeClientQuotasRequest{})
	s.ask("delete", forget(ada, scram256))
	s.ask("who is left", describeUsers())
}
