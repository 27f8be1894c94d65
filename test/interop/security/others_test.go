package security

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// drivers are those of package clients, whose comment says how they are used.
const drivers = "../clients/drivers"

// otherClientsLogIn has one round over SASL_SSL for each.
func (s *stage) otherClientsLogIn(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "driver")
	succeeds(t, run(t, peers.Command(t, "go", "build", "-C", drivers+"/go", "-buildvcs=false", "-o", binary), nil))
	type command func(t *testing.T, args ...string) *exec.Cmd
	golang := func(name string) command {
		return func(t *testing.T, args ...string) *exec.Cmd {
			return peers.Command(t, binary, append([]string{name}, args...)...)
		}
	}
	python := func(script string) command {
		return func(t *testing.T, args ...string) *exec.Cmd {
			return peers.Python(t, drivers+"/python/"+script, args...)
		}
	}
	for name, driver := range map[string]command{
		"sarama":          golang("sarama"),
		"kafka-go":        golang("kafka-go"),
		"confluent-kafka": python("confluent_kafka_driver.py"),
		"kafka-python":    python("kafka_python_driver.py"),
		"aiokafka":        python("aiokafka_driver.py"),
		"kafkajs":         func(t *testing.T, args ...string) *exec.Cmd { return peers.Node(t, drivers+"/node/driver.js", args...) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := s.createTopic(t, "app."+name)
			loggedIn := func(command string, args ...string) *exec.Cmd {
				cmd := driver(t, append([]string{s.saslTLS.addr, topic, command, topic}, args...)...)
				cmd.Env = append(cmd.Environ(), "DRIVER_CA="+s.saslTLS.ca.File, "DRIVER_USER=alice", "DRIVER_PASSWORD="+alicePassword)
				return cmd
			}
			succeeds(t, run(t, loggedIn("produce", "none"), []string{"key value"}))
			expect(t, []string{firstLine(t, loggedIn("join", topic))}, "record 0 0 key value")
		})
	}
}

// firstLine kills the command once it has printed one.
func firstLine(t *testing.T, cmd *exec.Cmd) string {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	must.Pass(t, err)
	must.Pass(t, cmd.Start())
	kill := func() { _ = cmd.Process.Kill() }
	defer time.AfterFunc(firnproc.Patience, kill).Stop()
	line, err := bufio.NewReader(stdout).ReadString('\n')
	kill()
	_ = cmd.Wait() // it was killed
	if err != nil {
		t.Fatalf("%v printed nothing:\n%s", cmd.Args, &stderr)
	}
	return strings.TrimSpace(line)
}
