package broker

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/peer"
	"github.com/firnlog/firn/broker/internal/wiretest"
	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/testkit/certs"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
)

func TestBrokersFormAClusterOverEachProtocol(t *testing.T) {
	for _, protocol := range []string{"SSL", "SASL_PLAINTEXT", "SASL_SSL"} {
		t.Run(protocol, func(t *testing.T) {
			ca := certs.New(t)
			c := startCluster(t, 2, secured(ca, withACLs, "super.users="+auth.Anonymous, "inter.broker.listener.name="+protocol)...)
			one, two := c.nodes[1], c.place("t", 2)

			// A user and its ACL hold on every broker by the time of the answer.
			expectCode(t, one.setUser("ada", "pw", 1), nil)
			one.allow("User:ada", auth.Write, auth.Topic("t"))
			ada := two.as("ada", "pw")
			ada.produce("t", 0, batchOf("a"))

			// Only the other broker knows where the partition ends.
			status := browser{one, ca.Client(nil), "ada", "pw"}.get(adminapi.StatusPath + "?topic=t")
			expectEqual(t, "status", status.status, http.StatusOK)
			expectMention(t, status.body, `"end":1`, `"brokers":[]`)

			one.revoke("User:ada")
			expectCode(t, ada.sees("t"), kerr.TopicAuthorizationFailed)
		})
	}
}

func TestEachListenersClientsAreToldThatListenersAddresses(t *testing.T) {
	c := startCluster(t, 1, "listeners=PLAINTEXT://127.0.0.1:0,OUTSIDE://127.0.0.1:0", "listener.security.protocol.map=OUTSIDE:PLAINTEXT",
		"advertised.listeners=OUTSIDE://outside-1.example:1")
	c.start(c.config(2, "advertised.listeners=OUTSIDE://outside-2.example:2"))
	c.start(c.config(3, "listeners=PLAINTEXT://127.0.0.1:0", "advertised.listeners="))
	c.coordinateOn(2, 3)
	c.place("inside", 3)
	c.place("moved", 2)

	outside := c.nodes[1].dialOn("OUTSIDE", nil)
	var told []string
	metadata := ask[*kmsg.MetadataResponse](outside, metadataRequest("inside"))
	for _, b := range metadata.Brokers {
		told = append(told, fmt.Sprint(b.Host, ":", b.Port))
	}
	for _, b := range ask[*kmsg.DescribeClusterResponse](outside, kmsg.NewPtrDescribeClusterRequest()).Brokers {
		told = append(told, b.Host)
	}
	told = append(told, outside.coordinatorOf(groupKey, "g").Host)
	told = append(told, ask[*kmsg.ProduceResponse](outside, at(11, produceRequest("moved", 0, batchOf("a")))).Brokers[0].Host)
	expectEqual(t, "addresses", strings.ReplaceAll(strings.Join(told, " "), ".example", ""), "outside-1:1 outside-2:2 outside-1 outside-2 outside-2 outside-2")

	// The third broker has no such listener, and its other address is not given out.
	expectCode(t, metadata.Topics[0].Partitions[0].ErrorCode, kerr.LeaderNotAvailable)
	find := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: transactionKey, CoordinatorKey: "w"}
	expectCode(t, ask[*kmsg.FindCoordinatorResponse](outside, find).ErrorCode, kerr.CoordinatorNotAvailable)
	expectEqual(t, "inside", c.nodes[1].coordinatorOf(transactionKey, "w").Host, "127.0.0.1")
}

func TestNoUserCanAskWhatBrokersAskEachOther(t *testing.T) {
	c := startCluster(t, 1, secured(certs.New(t))...)
	b := c.nodes[1]
	question := fmt.Appendf(nil, `{"cluster":%q,"node":1,"method":"status","argument":""}`, b.store.Catalog().ClusterID)
	envelope := func(payload []byte) *kmsg.EnvelopeRequest {
		return &kmsg.EnvelopeRequest{RequestData: payload, ClientHostAddress: []byte{}}
	}
	for _, hello := range []bool{false, true} {
		for _, user := range []*client{b.dial(), b.dialOn("SASL_PLAINTEXT", nil), b.as("admin", adminPassword)} {
			if hello {
				expectCode(t, ask[*kmsg.EnvelopeResponse](user, envelope(make([]byte, 32))).ErrorCode, nil)
			}
			expectCode(t, ask[*kmsg.EnvelopeResponse](user, envelope(question)).ErrorCode, kerr.ClusterAuthorizationFailed)
			user.conn.ExpectClosed()
		}
	}
	halfway := b.dialOn("SASL_PLAINTEXT", nil)
	ask[*kmsg.EnvelopeResponse](halfway, envelope(make([]byte, 32)))
	halfway.conn.Send(metadataRequest())
	halfway.conn.ExpectClosed()

	for secret, want := range map[string]error{"another cluster's": peer.ErrStranger, string(b.store.Catalog().Secret[:]): nil} {
		asker := &peer.Client{Secret: []byte(secret)}
		_, err := asker.Ask(patient(t), peer.Target{Address: b.listener("SASL_PLAINTEXT").Addr}, question)
		asker.Close()
		expectEqual(t, fmt.Sprint(err), errors.Is(err, want), true)
	}
}

func TestARevocationThatAnotherBrokerHasNotReadIsNotCalledDone(t *testing.T) {
	c := startCluster(t, 2, withACLs, "super.users="+auth.Anonymous)
	c.nodes[1].allow("User:ada", auth.Write, auth.Topic("t"))
	held := holdBucket(t, c.nodes[2].fakeBucket(), fakebucket.Get)
	result := ask[*kmsg.DeleteACLsResponse](c.nodes[1].client, revocation("User:ada")).Results[0]
	expectCode(t, result.ErrorCode, kerr.RequestTimedOut)
	expectMention(t, *result.ErrorMessage, "is stored", "[2]")

	held.open()
	expectEqual(t, "ACLs left to delete", c.nodes[1].revoke("User:ada"), 0)
	expectEqual(t, "ACLs on the other broker", len(c.nodes[2].store.Catalog().Access.ACLs), 0)
}

func TestClientsThatHaveEveryConnectionDoNotKeepOutBrokers(t *testing.T) {
	const places = 3
	b := startCluster(t, 1, fmt.Sprint("max.connections=", places)).nodes[1]
	served := func() bool {
		c := b.dial()
		_, _ = c.conn.Write(wiretest.Frame(metadataRequest(), 1)) // it may have been closed already
		n, _ := c.conn.Read(make([]byte, 1))
		return n > 0
	}
	// A refusal may be followed by an admission, as the broker has yet to close the
	// connection with which it tried its own address. The harness has one place.
	for admitted, refused := 1, 0; refused <= sparePeerConnections; {
		if !served() {
			refused++
		} else if admitted++; admitted > places {
			t.Fatal("a client is served in a spare place")
		}
	}
	asker := &peer.Client{Secret: b.store.Catalog().Secret[:]}
	defer asker.Close()
	_, err := asker.Ask(patient(t), peer.Target{Address: b.Addr()}, []byte("{}"))
	expectEqual(t, "error", err, nil)
}
