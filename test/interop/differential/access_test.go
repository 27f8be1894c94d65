package differential

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/kafkaproc"
)

// securedScenarios state what they expect, so that Firn is tested without Kafka too.
var securedScenarios = slices.Concat(
	rowScenarios(), mixedScenarios, listScenarios, patternScenarios, aclScenarios, scramScenarios, saslScenarios,
)

func TestAccess(t *testing.T) {
	firn := startSecuredFirn(t)
	for key := range firn.versions {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.api == key && r.variant == "" }) {
			t.Errorf("Firn advertises %s, and no row says who may use it", key.Name())
		}
	}

	var firnSteps sync.Map // by the round's prefix
	var firnHalf sync.WaitGroup
	defer firnHalf.Wait()
	firnHalf.Go(func() { // while Kafka starts
		t.Run("Firn", func(t *testing.T) {
			playAll(t, securedScenarios, firn.versions, func(t *testing.T, s scenario, r round) {
				firnSteps.Store(r.prefix, r.play(t, firn, s))
			})
		})
	})
	t.Run("Kafka", func(t *testing.T) {
		kafka, found := startSecuredKafka(t, firn.versions), newFindings()
		firnHalf.Wait()
		planned := playAll(t, securedScenarios, firn.versions, func(t *testing.T, s scenario, r round) {
			kafkaSteps := r.play(t, kafka, s)
			if steps, played := firnSteps.Load(r.prefix); played {
				found.add(t, s.name, kafkaSteps, steps.([]step))
			}
		})
		found.judge(t, slices.Concat(acceptedWhenSecured, accepted))
		if found.rounds == planned {
			found.requireAll(t, acceptedWhenSecured)
		}
		t.Logf("compared %d answers, at %d versions of %d APIs", found.answers, len(found.compared), len(firn.versions))
	})
}

const (
	superUser = "admin"
	// accounts is how many other users can log in. PLAIN's are fixed at the start.
	accounts = 2000

	sessionMillis = 3_600_000
)

func account(n int32) string      { return fmt.Sprint("u", n) }
func password(user string) string { return user + "-pw" }

// security is given to both brokers.
func security() []string {
	var users strings.Builder
	for n := range int32(accounts) {
		fmt.Fprintf(&users, " user_%s=%q", account(n), password(account(n)))
	}
	return []string{
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config=" + plainLogin(users.String()),
		fmt.Sprint("connections.max.reauth.ms=", sessionMillis),
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"connection.failed.authentication.delay.ms=0",
		"super.users=User:" + superUser,
	}
}

// plainLogin lets in the super user and others. Kafka logs in to itself as the former.
func plainLogin(others string) string {
	return fmt.Sprintf("org.apache.kafka.common.security.plain.PlainLoginModule required username=%[1]q password=%[2]q user_%[1]s=%[2]q%s;", superUser, password(superUser), others)
}

func startSecuredFirn(t *testing.T, more ...string) *broker {
	plaintext, sasl, file := firnproc.ReserveAddr(t), firnproc.ReserveAddr(t), filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(file, []byte(strings.Join(security(), "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	listeners := "listeners=PLAINTEXT://" + plaintext + ",SASL_PLAINTEXT://" + sasl
	firnproc.Start(t, firnproc.Options{Addr: plaintext, Settings: slices.Concat(settings, more, []string{listeners}), Flags: []string{"--config", file}})
	firn := &broker{addr: sasl, plaintext: plaintext, versions: advertised(t, sasl)}
	firn.warmUp(t, firn.versions)
	return firn
}

func startSecuredKafka(t *testing.T, versions map[kmsg.Key]span) *broker {
	const scramLogin = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	sasl := firnproc.ReserveAddr(t)
	kafka := startKafka(t, kafkaproc.Options{Listeners: []string{"SASL_PLAINTEXT://" + sasl}, Settings: append(security(),
		"listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config="+scramLogin,
		"listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config="+scramLogin,
		// Kafka's own requests must not be those of User:ANONYMOUS, who is to have no rights.
		"inter.broker.listener.name=SASL_PLAINTEXT",
		"sasl.mechanism.inter.broker.protocol=PLAIN",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
		"sasl.mechanism.controller.protocol=PLAIN",
		"listener.name.controller.sasl.enabled.mechanisms=PLAIN",
		"listener.name.controller.plain.sasl.jaas.config="+plainLogin(""),
	)})
	kafka.addr, kafka.plaintext = sasl, kafka.addr
	kafka.warmUp(t, versions)
	kafka.barrier = &barrier{}
	return kafka
}
