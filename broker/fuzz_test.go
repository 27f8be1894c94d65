package broker

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
)

// FuzzRequests sends any bytes to a broker, which must end that connection and
// go on serving. A panic ends the process.
func FuzzRequests(f *testing.F) {
	b, _, _ := startFaulty(f, "delete.topic.enable=false", withACLs, "super.users=User:ANONYMOUS")
	b.create("t", 2, "cleanup.policy=compact") // which cannot be trimmed
	b.produce("t", 0, batchOf("kept"))
	validate := createRequest(newTopic("new", 1, "retention.ms=1"))
	validate.ValidateOnly = true
	opening := fetchRequest("t", 0, 0)
	opening.SessionEpoch = 0
	for _, req := range []kmsg.Request{
		&kmsg.ApiVersionsRequest{Version: 3}, &kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}},
		metadataRequest("t"), producerIDRequest(), validate, describeRequest(kmsg.ConfigResourceTypeTopic, "t"),
		produceRequest("t", 1, batchOf("a")), at(3, produceRequest("t", 1, batchOf("a"))),
		waiting(fetchRequest("t", 0, 0)), at(4, fetchRequest("t", 0)), listOffsetsRequest("t", 0), epochEndRequest("t", 0),
		opening, growRequest("other", 3, 1), trimRequest("other", 1), replaceRequest("other", "segment.ms=1"), pageRequest(1, "t"),
		revocation("User:ada"), &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, &kmsg.DescribeUserSCRAMCredentialsRequest{},
		&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{upsertion("ada", "pw", 1)}},
		&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{ResourceType: 2, ResourceName: "t", Principal: "User:ada", Host: "::1", Operation: 3, PermissionType: 3}}},
		&kmsg.DescribeACLsRequest{Version: 3, ResourceType: 1, ResourceName: new("t"), ResourcePatternType: 2, Operation: 1, PermissionType: 1},
		&kmsg.OffsetCommitRequest{Version: 8, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)}}},
		&kmsg.OffsetFetchRequest{Version: 7, Group: "g"}, &kmsg.InitProducerIDRequest{TransactionalID: new("w"), TransactionTimeoutMillis: 1000},
	} {
		f.Add(wiretest.Frame(req, 1))
	}

	addr := b.Addr()
	f.Fuzz(func(t *testing.T, input []byte) {
		conn := wiretest.Dial(t, addr)
		_ = conn.SetDeadline(time.Now().Add(wiretest.Patience))
		_, _ = conn.Write(input)
		_ = conn.Conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
		conn.ExpectClosed()
		expectEqual(t, "first value", valuesIn(t, dial(t, addr).fetch(waiting(fetchRequest("t", 0)))[0])[0], "kept")
	})
}
