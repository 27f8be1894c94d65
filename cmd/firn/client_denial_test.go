package main

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

const withACLs = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"

// allow lets a user do something to a topic, or with no topic to the cluster.
func (s *shell) allow(user string, operation kadm.ACLOperation, topic string) {
	s.t.Helper()
	acl := kadm.NewACLs().Allow("User:" + user).Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral)
	if topic == "" {
		acl.Clusters()
	} else {
		acl.Topics(topic)
	}
	if all, err := s.superuser().CreateACLs(s.t.Context(), acl); err != nil || all[0].Err != nil {
		s.t.Fatal(err, all)
	}
}

// Each command is run with nothing allowed, and then with each ACL that its errors ask for.
func TestADenialNamesTheACLThatIsMissing(t *testing.T) {
	s := withProtocol(t, "SASL_PLAINTEXT", withACLs)
	operations := map[string]kadm.ACLOperation{
		"Describe": kadm.OpDescribe, "Read": kadm.OpRead, "Write": kadm.OpWrite, "Create": kadm.OpCreate, "Delete": kadm.OpDelete,
		"Alter": kadm.OpAlter, "DescribeConfigs": kadm.OpDescribeConfigs, "AlterConfigs": kadm.OpAlterConfigs,
	}
	for _, c := range []struct {
		name, command string // the name is of the user, and of the topic
		isNew         bool
		needs         []string
		onCluster     string
	}{
		{name: "reader", command: "consume", needs: []string{"Describe", "Read"}},
		{name: "writer", command: "produce", needs: []string{"Describe", "Write"}},
		{name: "founder", command: "produce", isNew: true, needs: []string{"Describe", "Create", "Write"}},
		{name: "creator", command: "topic create", isNew: true, needs: []string{"Create"}},
		{name: "deleter", command: "topic delete", needs: []string{"Delete"}},
		{name: "describer", command: "topic describe", needs: []string{"Describe", "DescribeConfigs"}},
		{name: "grower", command: "topic alter -p 2", needs: []string{"Describe", "Alter"}},
		{name: "tuner", command: "topic alter -c retention.ms=-1", needs: []string{"Describe", "AlterConfigs"}},
		{name: "copier", command: "topic alter -r 2", needs: []string{"Describe"}, onCluster: "Alter"},
	} {
		line := c.command + " " + c.name + s.addUser(c.name, kadm.ScramSha256)
		if !c.isNew {
			s.pipe("x\n", "produce "+c.name+s.as("admin", secret)).succeeds()
		}
		for _, name := range c.needs {
			s.keepsSecret(line, "'kafka-acls --add --allow-principal User:"+c.name+" --operation "+name+" --topic "+c.name+"'")
			s.allow(c.name, operations[name], c.name)
		}
		if c.onCluster != "" {
			s.keepsSecret(line, "is denied "+c.onCluster+" on the cluster")
			s.allow(c.name, operations[c.onCluster], "")
		}
		if out := s.pipe("x\n", line).succeeds(); c.name == "creator" && out != "Created topic creator.\n" {
			t.Errorf("one who may not read its configs is told %q", out)
		}
	}
}

func TestADenialSaysWhoWasAsking(t *testing.T) {
	s := withProtocol(t, "SSL", withACLs, "ssl.client.auth=requested", "super.users=User:CN=root")
	s.fails("consume t"+s.trust, `User:ANONYMOUS is denied Describe on topic "t"; use a port with SASL and --user`)
	s.fails("consume t --tls-cert "+s.ca.Issue("ada").Keystore+s.trust, `the certificate's principal is denied Describe on topic "t"`)
}

func TestTheAdminPortsDenialsAreShownAndItsReceiptsNameWhoAsked(t *testing.T) {
	s := withProtocol(t, "SASL_PLAINTEXT", withACLs)
	ada := s.addUser("ada", kadm.ScramSha512)
	s.pipe("k:v\n", "produce t -K :"+s.as("admin", secret)).succeeds()
	s.keepsSecret("status"+ada, "DESCRIBE")
	s.keepsSecret("compact t"+ada, "ALTER")
	s.keepsSecret("erase -t t -k k"+ada, "DELETE")

	s.allow("ada", kadm.OpDelete, "t")
	r := decoded[printedReceipt](t, s.run("erase -t t -k k --wait --json"+ada))
	s.shows("erasures "+r.ID+ada, "Requested by User:ada Done")
	s.shows("erasures"+ada, "REQUESTED BY", "User:ada")
}
