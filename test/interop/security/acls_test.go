package security

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/must"
)

// filled returns a new topic with one record.
func (s *stage) filled(t *testing.T, topic string) string {
	r := &kgo.Record{Topic: s.createTopic(t, topic), Value: []byte("first")}
	must.Pass(t, s.saslTLS.as("admin", adminPassword, scram256).franzGo(t).ProduceSync(t.Context(), r).FirstErr())
	return topic
}

func (s *stage) aMissingACLIsReported(t *testing.T) {
	hidden, visible, open := s.filled(t, "hidden"), s.filled(t, "visible"), s.filled(t, "app.open")
	s.tool(t, "kafka-acls --add --allow-principal User:carol --operation Describe --topic "+visible)
	alice, carol := s.saslTLS.as("alice", alicePassword, scram256), route{listener: s.byCertificate, certificate: s.carol}
	s.eachClient(t, func(t *testing.T, c client) {
		group := "app." + c.name + ".denied"
		fails(t, c.produce(t, alice, hidden, "x"), c.topicDenied)
		fails(t, c.produce(t, carol, visible, "x"), c.topicDenied)
		fails(t, c.consume(t, alice, hidden, group+".hidden", 1), c.topicDenied)
		fails(t, c.consume(t, carol, visible, group+".visible", 1), c.topicDenied)
		if c.groupDenied != "" {
			fails(t, c.consume(t, alice, open, "others", 1), c.groupDenied)
		}
		s.holds(t, hidden, 1)
		s.holds(t, visible, 1)
	})
}

func (s *stage) aclsAreManaged(t *testing.T) {
	const password = "dave-" + secret
	s.addUser(t, "dave", password, scram256)
	c, dave := firn("firn", route.firnFlags), s.saslPlain.as("dave", password, scram256)
	orders, payroll := s.filled(t, "shop.orders"), s.filled(t, "shop.payroll")
	// lists wants the entries of one resource, in any order.
	lists := func(filter, resource string, entries ...string) {
		t.Helper()
		want := []string{"Current ACLs for resource `ResourcePattern(resourceType=" + resource + ")`:"}
		for _, entry := range entries {
			want = append(want, "(principal=User:dave, "+entry+")")
		}
		expect(t, slices.Sorted(slices.Values(s.tool(t, "kafka-acls --list "+filter))), slices.Sorted(slices.Values(want))...)
	}

	fails(t, c.produce(t, dave, orders, "x"), `User:dave is denied Describe on topic "shop.orders"`)
	s.tool(t, "kafka-acls --add --allow-principal User:dave --producer --topic "+orders)
	lists("--topic "+orders, "TOPIC, name=shop.orders, patternType=LITERAL",
		"host=*, operation=CREATE, permissionType=ALLOW", "host=*, operation=DESCRIBE, permissionType=ALLOW", "host=*, operation=WRITE, permissionType=ALLOW")
	succeeds(t, c.produce(t, dave, orders, "second"))
	fails(t, c.consume(t, dave, orders, "", 2), `User:dave is denied Read on topic "shop.orders"`)

	const consumer = "--allow-principal User:dave --consumer --topic shop. --group shop. --resource-pattern-type prefixed"
	s.tool(t, "kafka-acls --add "+consumer)
	lists("--group shop.any --resource-pattern-type match", "GROUP, name=shop., patternType=PREFIXED", "host=*, operation=READ, permissionType=ALLOW")
	expect(t, succeeds(t, franzGo().consume(t, dave, orders, "shop.any", 2)), "first", "second")
	expect(t, succeeds(t, c.consume(t, dave, payroll, "", 1)), "first")

	denial := "--deny-principal User:dave --deny-host 127.0.0.1 --operation Read --topic " + payroll
	s.tool(t, "kafka-acls --add "+denial)
	lists("--topic "+payroll, "TOPIC, name=shop.payroll, patternType=LITERAL", "host=127.0.0.1, operation=READ, permissionType=DENY")
	fails(t, c.consume(t, dave, payroll, "", 1), `User:dave is denied Read on topic "shop.payroll"`)
	fails(t, s.tryTool(t, dave, "kafka-acls --remove --force "+denial), "ClusterAuthorizationException")
	s.tool(t, "kafka-acls --remove --force "+denial)
	expect(t, succeeds(t, c.consume(t, dave, payroll, "", 1)), "first")

	s.tool(t, "kafka-acls --remove --force "+consumer)
	s.tool(t, "kafka-acls --remove --force --topic "+orders)
	expect(t, s.tool(t, "kafka-acls --list --principal User:dave"), "ACLs for principal `User:dave`")
	fails(t, c.produce(t, dave, orders, "x"), "is denied")
}
