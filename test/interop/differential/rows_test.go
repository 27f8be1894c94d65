package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// rows has one for each API that Firn advertises.
var rows = slices.Concat(logRows, groupRows, transactionRows, topicRows, clusterRows, securityRows)

var logRows = []row{
	{api: kmsg.Produce, stage: func(s *script) trial {
		t := s.topic("t", 1)
		return trial{request: produce(t, 0, plain(keyed("a"))), needs: needs(onTopic(opWrite, t.name)), witness: listOffsets(t, latest, 0)}
	}},
	{api: kmsg.Fetch, stage: func(s *script) trial {
		t := s.written("t")
		return trial{request: fetch(t, from(0, 0)), needs: needs(onTopic(opRead, t.name)), list: "Batches"}
	}},
	{api: kmsg.ListOffsets, stage: func(s *script) trial {
		t := s.written("t")
		return trial{request: listOffsets(t, latest, 0), needs: needs(onTopic(opDescribe, t.name))}
	}},
	{api: kmsg.OffsetForLeaderEpoch, stage: func(s *script) trial {
		t := s.written("t")
		return trial{request: epochEnd(t, 0, -1, 0), needs: needs(onTopic(opDescribe, t.name))}
	}},
	{api: kmsg.DeleteRecords, stage: func(s *script) trial {
		t := s.written("t")
		return trial{request: deleteRecords(t, 0, latest), needs: needs(onTopic(opDelete, t.name)), witness: listOffsets(t, earliest, 0)}
	}},
	{api: kmsg.InitProducerID, stage: func(s *script) trial {
		// Write on any topic will do, even on one that does not exist.
		return trial{request: kmsg.NewPtrInitProducerIDRequest(), needs: needs(onTopic(opWrite, s.name("t"))), refusal: clusterRefused}
	}},
	{api: kmsg.DescribeProducers, stage: func(s *script) trial {
		t := s.topic("t", 1)
		s.transactor("x").write(t, keyed("a"))
		return trial{request: describeProducers(t, 0), needs: needs(onTopic(opRead, t.name)), list: "ActiveProducers"}
	}},
}

var groupRows = []row{
	{api: kmsg.FindCoordinator, stage: func(s *script) trial {
		return trial{request: findCoordinator(0, s.name("g")), needs: needs(onGroup(opDescribe, s.name("g")))}
	}},
	{api: kmsg.JoinGroup, stage: func(s *script) trial {
		m := s.member("g", "ada")
		if s.since(kmsg.JoinGroup, 4) {
			m.learn(s.send(m.joinRequest()))
		}
		return trial{request: m.joinRequest(), needs: needs(onGroup(opRead, m.group)), witness: describeGroups(m.group)}
	}},
	{api: kmsg.SyncGroup, stage: func(s *script) trial {
		m := s.member("g", "ada")
		m.join("ada joins")
		return trial{request: m.sync(m), needs: needs(onGroup(opRead, m.group)), witness: describeGroups(m.group)}
	}},
	{api: kmsg.Heartbeat, stage: func(s *script) trial {
		m := s.member("g", "ada").settle()
		return trial{request: m.heartbeat(), needs: needs(onGroup(opRead, m.group))}
	}},
	{api: kmsg.LeaveGroup, stage: func(s *script) trial {
		m := s.member("g", "ada").settle()
		return trial{request: m.leave(), needs: needs(onGroup(opRead, m.group)), witness: describeGroups(m.group)}
	}},
	{api: kmsg.OffsetCommit, stage: func(s *script) trial {
		t, m := s.topic("t", 1), s.member("g", "ada")
		return trial{request: m.commit(t, offset(0, 1)), needs: needs(onGroup(opRead, m.group), onTopic(opRead, t.name)), witness: fetchOffsets(m.group)}
	}},
	{api: kmsg.OffsetFetch, stage: func(s *script) trial {
		t := s.topic("t", 1)
		g := s.groupAt("g", t)
		return trial{request: fetchOffsets(g, t), needs: needs(onGroup(opDescribe, g), onTopic(opDescribe, t.name))}
	}},
	{api: kmsg.OffsetDelete, stage: func(s *script) trial {
		t := s.topic("t", 1)
		g := s.groupAt("g", t)
		return trial{request: deleteOffsets(g, t, 0), needs: needs(onGroup(opDelete, g), onTopic(opRead, t.name)), witness: fetchOffsets(g)}
	}},
	{api: kmsg.DescribeGroups, stage: func(s *script) trial {
		g := s.member("g", "ada").settle().group
		return trial{request: describeGroups(g), needs: needs(onGroup(opDescribe, g)), list: "Members"}
	}},
	{api: kmsg.ListGroups, stage: func(s *script) trial {
		g := s.member("g", "ada").settle().group
		return trial{request: &kmsg.ListGroupsRequest{}, needs: needs(onGroup(opDescribe, g)), refusal: served, list: "Groups"}
	}},
	{api: kmsg.DeleteGroups, stage: func(s *script) trial {
		g := s.groupAt("g", s.topic("t", 1))
		return trial{request: deleteGroups(g), needs: needs(onGroup(opDelete, g)), witness: fetchOffsets(g)}
	}},
}

var transactionRows = []row{
	{api: kmsg.FindCoordinator, variant: "of a transaction", since: 1, stage: func(s *script) trial {
		return trial{request: findCoordinator(1, s.name("x")), needs: needs(onID(opDescribe, s.name("x")))}
	}},
	{api: kmsg.InitProducerID, variant: "for transactions", stage: func(s *script) trial {
		x := s.transactor("x")
		return trial{request: initTransactions(x.name, transactionTimeoutMillis), needs: needs(onID(opWrite, x.name)), witness: x.describe()}
	}},
	{api: kmsg.AddPartitionsToTxn, stage: func(s *script) trial {
		t, x := s.topic("t", 1), s.transactor("x")
		return trial{request: x.add(t, 0), needs: needs(onID(opWrite, x.name), onTopic(opWrite, t.name)), witness: x.describe()}
	}},
	{api: kmsg.Produce, variant: "in a transaction", since: 3, stage: func(s *script) trial {
		t, x := s.topic("t", 1), s.transactor("x")
		s.must(x.add(t, 0))
		return trial{request: x.produce(t, keyed("a")), needs: needs(onID(opWrite, x.name), onTopic(opWrite, t.name)), witness: listOffsets(t, latest, 0)}
	}},
	{api: kmsg.AddOffsetsToTxn, stage: func(s *script) trial {
		x, g := s.transactor("x"), s.name("g")
		return trial{request: x.addGroup(g), needs: needs(onID(opWrite, x.name), onGroup(opRead, g)), witness: x.describe()}
	}},
	{api: kmsg.TxnOffsetCommit, stage: func(s *script) trial {
		t, x, m := s.topic("t", 1), s.transactor("x"), s.member("g", "ada")
		s.must(x.addGroup(m.group))
		return trial{
			request: x.commitFor(m, t, offset(0, 1)),
			needs:   needs(onID(opWrite, x.name), onGroup(opRead, m.group), onTopic(opRead, t.name)),
			witness: with(fetchOffsets(m.group, t), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true }),
		}
	}},
	{api: kmsg.EndTxn, stage: func(s *script) trial {
		x := s.transactor("x")
		s.must(x.addGroup(s.name("g")))
		return trial{request: x.end(true), needs: needs(onID(opWrite, x.name)), witness: x.describe()}
	}},
	{api: kmsg.WriteTxnMarkers, stage: func(s *script) trial {
		t := s.topic("t", 1)
		x := s.transactor("x").write(t, keyed("a"))
		return trial{request: forceAbort(x, 0, t, 0), needs: needs(onCluster(opAlter)), alternative: opClusterAction, witness: listOffsets(t, latest, 0)}
	}},
	{api: kmsg.DescribeTransactions, stage: func(s *script) trial {
		x := s.transactor("x")
		return trial{request: x.describe(), needs: needs(onID(opDescribe, x.name))}
	}},
	{api: kmsg.ListTransactions, stage: func(s *script) trial {
		x := s.transactor("x")
		return trial{request: kmsg.NewPtrListTransactionsRequest(), needs: needs(onID(opDescribe, x.name)), refusal: served, list: "TransactionStates"}
	}},
}

var topicRows = []row{
	{api: kmsg.Metadata, stage: func(s *script) trial {
		t := s.topic("t", 1)
		return trial{request: metadata(t.name), needs: needs(onTopic(opDescribe, t.name)), list: "Partitions"}
	}},
	{api: kmsg.DescribeTopicPartitions, stage: func(s *script) trial {
		t := s.topic("t", 1)
		return trial{request: partitionsOf(t.name), needs: needs(onTopic(opDescribe, t.name)), list: "Partitions"}
	}},
	{api: kmsg.CreateTopics, stage: func(s *script) trial {
		name := s.name("t")
		return trial{request: createTopics(spec(name, 1, 1)), needs: needs(onTopic(opCreate, name)), witness: metadata(name)}
	}},
	{api: kmsg.DeleteTopics, stage: func(s *script) trial {
		t := s.topic("t", 1)
		return trial{request: deleteTopics(topic{name: t.name}), needs: needs(onTopic(opDelete, t.name)), witness: metadata(t.name)}
	}},
	{api: kmsg.DeleteTopics, variant: "by id", since: 6, stage: func(s *script) trial {
		t := s.topic("t", 1)
		return trial{request: deleteTopics(topic{id: t.id}), needs: needs(onTopic(opDelete, t.name)), witness: metadata(t.name)}
	}},
	{api: kmsg.CreatePartitions, stage: func(s *script) trial {
		t := s.topic("t", 1)
		return trial{request: grow(t, 2), needs: needs(onTopic(opAlter, t.name)), witness: metadata(t.name)}
	}},
	{api: kmsg.DescribeConfigs, stage: func(s *script) trial {
		t := s.topic("t", 1)
		return trial{request: retentionOf(t), needs: needs(onTopic(opDescribeConfigs, t.name)), list: "Configs"}
	}},
	{api: kmsg.AlterConfigs, stage: func(s *script) trial {
		t := s.topic("t", 1)
		return trial{request: alterConfigs(topicResource, t.name, "retention.ms=5"), needs: needs(onTopic(opAlterConfigs, t.name)), witness: retentionOf(t)}
	}},
	{api: kmsg.IncrementalAlterConfigs, stage: func(s *script) trial {
		t := s.topic("t", 1)
		return trial{request: editConfigs(topicResource, t.name, set("retention.ms", "5")), needs: needs(onTopic(opAlterConfigs, t.name)), witness: retentionOf(t)}
	}},
}

var clusterRows = []row{
	{api: kmsg.ApiVersions, stage: func(*script) trial {
		return trial{request: &kmsg.ApiVersionsRequest{ClientSoftwareName: "a-client", ClientSoftwareVersion: "1.0"}, beforeLogin: served}
	}},
	{api: kmsg.DescribeCluster, stage: func(*script) trial {
		return trial{request: kmsg.NewPtrDescribeClusterRequest()}
	}},
	{api: kmsg.DescribeConfigs, variant: "of the broker", stage: func(*script) trial {
		return trial{request: describeConfigs(brokerResource, "1", "node.id"), needs: needs(onCluster(opDescribeConfigs)), list: "Configs"}
	}},
	{api: kmsg.AlterConfigs, variant: "of the broker", stage: func(*script) trial {
		return trial{request: alterConfigs(brokerResource, "1", "node.id=5"), needs: needs(onCluster(opAlterConfigs)), success: invalid}
	}},
	{api: kmsg.IncrementalAlterConfigs, variant: "of the broker", stage: func(*script) trial {
		return trial{request: editConfigs(brokerResource, "1", set("node.id", "5")), needs: needs(onCluster(opAlterConfigs)), success: invalid}
	}},
	{api: kmsg.DescribeLogDirs, stage: func(s *script) trial {
		asked := []kmsg.DescribeLogDirsRequestTopic{{Topic: s.topic("t", 1).name, Partitions: []int32{0}}}
		t := trial{request: &kmsg.DescribeLogDirsRequest{Topics: asked}, needs: needs(onCluster(opDescribe)), list: "Dirs"}
		if !s.since(kmsg.DescribeLogDirs, 3) {
			t.refusal = served // the answer has no place for an error
		}
		return t
	}},
	{api: kmsg.ElectLeaders, stage: func(s *script) trial {
		asked := []kmsg.ElectLeadersRequestTopic{{Topic: s.topic("t", 1).name, Partitions: []int32{0}}}
		return trial{request: &kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis, Topics: asked}, needs: needs(onCluster(opAlter)), success: "ELECTION_NOT_NEEDED"}
	}},
	{api: kmsg.AlterPartitionAssignments, stage: func(s *script) trial {
		return trial{request: moveTo(s.topic("t", 1).name, 0, []int32{1}), needs: needs(onCluster(opAlter))}
	}},
	{api: kmsg.ListPartitionReassignments, stage: func(*script) trial {
		return trial{request: &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis}, needs: needs(onCluster(opDescribe))}
	}},
	{api: kmsg.DescribeClientQuotas, stage: func(s *script) trial {
		return trial{request: quotasOf(s.name("ada")), needs: needs(onCluster(opDescribeConfigs))}
	}},
}

var securityRows = []row{
	{api: kmsg.SASLHandshake, stage: func(*script) trial {
		return trial{request: handshake("PLAIN"), beforeLogin: served, anonymously: outOfTurn}
	}},
	{api: kmsg.SASLAuthenticate, stage: func(*script) trial {
		// Without a handshake, even the super user's password lets nobody in.
		return trial{request: plainToken("", superUser, password(superUser)), anonymously: outOfTurn, success: outOfTurn}
	}},
	{api: kmsg.DescribeACLs, stage: func(s *script) trial {
		a := s.adaReads()
		s.must(createACLs(a))
		return trial{request: describeACLs(exactly(a)), needs: needs(onCluster(opDescribe)), list: "ACLs"}
	}},
	{api: kmsg.CreateACLs, stage: func(s *script) trial {
		a := s.adaReads()
		return trial{request: createACLs(a), needs: needs(onCluster(opAlter)), witness: describeACLs(exactly(a))}
	}},
	{api: kmsg.DeleteACLs, stage: func(s *script) trial {
		a := s.adaReads()
		s.must(createACLs(a))
		return trial{request: deleteACLs(exactly(a)), needs: needs(onCluster(opAlter)), list: "MatchingACLs", witness: describeACLs(exactly(a))}
	}},
	{api: kmsg.DescribeUserSCRAMCredentials, stage: func(s *script) trial {
		s.must(upsert(credential(s.name("ada"), scram256, "secret")))
		return trial{request: describeUsers(s.name("ada")), needs: needs(onCluster(opDescribe)), list: "CredentialInfos"}
	}},
	{api: kmsg.AlterUserSCRAMCredentials, stage: func(s *script) trial {
		return trial{request: upsert(credential(s.name("ada"), scram256, "secret")), needs: needs(onCluster(opAlter)), witness: describeUsers(s.name("ada"))}
	}},
}

// written returns a topic with one record.
func (s *script) written(name string) topic {
	t := s.topic(name, 1)
	s.must(produce(t, 0, plain(keyed("a"))))
	return t
}

// groupAt returns a group with no members, and an offset in each topic.
func (s *script) groupAt(name string, topics ...topic) string {
	m := s.member(name, "ada")
	for _, t := range topics {
		s.must(m.commit(t, offset(0, 1)))
	}
	return m.group
}

func deleteGroups(groups ...string) *kmsg.DeleteGroupsRequest {
	return &kmsg.DeleteGroupsRequest{Groups: groups}
}

func retentionOf(t topic) *kmsg.DescribeConfigsRequest {
	return describeConfigs(topicResource, t.name, "retention.ms")
}

func quotasOf(user string) *kmsg.DescribeClientQuotasRequest {
	return &kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "user", Match: &user}}}
}
