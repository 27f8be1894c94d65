package security

import (
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

func (s *stage) usersAreManaged(t *testing.T) {
	const bob, first, second = " --entity-type users --entity-name bob", "first-" + secret, "second-" + secret
	// logsIn leaves the mechanism to the command.
	logsIn := func(l *listener, password string) firnproc.Result {
		args := []string{"topic", "list", "--brokers", l.addr, "--user", "bob"}
		return firnproc.Run(t, []string{"FIRN_PASSWORD=" + password}, "", append(args, route{listener: l}.firnFlags(t)...)...)
	}

	s.tool(t, "kafka-configs --alter"+bob+" --add-config SCRAM-SHA-512=[iterations=8192,password="+first+"]")
	expect(t, s.tool(t, "kafka-configs --describe"+bob), "SCRAM credential configs for user-principal 'bob' are SCRAM-SHA-512=iterations=8192")
	succeeds(t, logsIn(s.saslPlain, first))
	must.Pass(t, s.saslTLS.as("bob", first, plainText).franzGo(t).Ping(t.Context()))

	s.addUser(t, "bob", second, scram256)
	s.tool(t, "kafka-configs --alter"+bob+" --delete-config SCRAM-SHA-512")
	all := s.tool(t, "kafka-configs --describe --entity-type users")
	if want := "SCRAM credential configs for user-principal 'bob' are SCRAM-SHA-256=iterations=4096"; !slices.Contains(all, want) {
		t.Errorf("the users are\n%s\nwant among them\n%s", strings.Join(all, "\n"), want)
	}
	succeeds(t, logsIn(s.saslPlain, second))
	fails(t, logsIn(s.saslTLS, first), "refused the password")

	self := s.saslTLS.as("bob", second, scram256)
	fails(t, s.tryTool(t, self, "kafka-configs --alter"+bob+" --add-config SCRAM-SHA-256=[password=mine]"), "ClusterAuthorizationException")

	s.tool(t, "kafka-configs --alter"+bob+" --delete-config SCRAM-SHA-256")
	expect(t, s.tool(t, "kafka-configs --describe"+bob))
	fails(t, logsIn(s.saslTLS, second), "refused the password")
}

func (s *stage) theAdminPortKnowsTheSameUsers(t *testing.T) {
	topic, alice := s.createTopic(t, "app.people"), s.saslTLS.as("alice", alicePassword, scram256)
	succeeds(t, franzGo().produce(t, alice, topic, "x"))
	erase := func(r route) firnproc.Result {
		args := []string{"erase", "--admin", s.broker.Admin, "--topic", topic, "--key", "ada"}
		return firnproc.Run(t, nil, "", append(args, r.firnFlags(t)...)...)
	}
	fails(t, erase(route{listener: s.saslTLS}), "wants a login")
	fails(t, erase(s.saslTLS.as("alice", adminPassword, scram256)), "refused the password")
	fails(t, erase(alice), "User:alice")
	s.tool(t, "kafka-acls --add --allow-principal User:alice --operation Delete --topic "+topic)
	if receipt := succeeds(t, erase(alice)); !slices.Contains(receipt, "Requested by User:alice") {
		t.Errorf("the receipt is\n%s", strings.Join(receipt, "\n"))
	}
}
