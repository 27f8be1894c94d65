package tools

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firncluster"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/kafkaproc"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

func TestKafkaToolsOnThreeBrokers(t *testing.T) {
	t.Parallel()
	kafkaproc.Tool(t, "") // skips before anything is started
	// The tools are to find partitions where they put them, so the lease is one that a starved machine can keep.
	c := firncluster.Start(t, 3, "broker.session.timeout.ms=10000")
	client := c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	s := &shell{t, c.Brokers[0].Options, client, kadm.NewClient(client)}

	factorTwoIsSpreadOverThreeBrokers(s, c)
	partitionsAreReassigned(s, c)
	anUncleanElectionGivesUpADeadDisk(s, c)
}

const createMirrored = "kafka-topics --create --topic mirrored --replication-factor 2 --partitions 2"

func factorTwoIsTakenByOneBroker(s *shell) {
	s.expect(createMirrored, "Created topic mirrored.")
	s.fill("mirrored", 1)
	s.expectDescribed("mirrored", [][]int32{{1}, {1}})
}

func factorTwoIsSpreadOverThreeBrokers(s *shell, c *firncluster.Cluster) {
	s.expect(createMirrored, "Created topic mirrored.")
	c.Settle(c.Brokers...)
	s.fill("mirrored", 1)
	replicas := s.replicas("mirrored")
	if a, b := replicas[0], replicas[1]; len(a) != 2 || len(b) != 2 || a[0] == a[1] || b[0] == b[1] || a[0] == b[0] {
		s.Fatalf("the replicas are %v, want two brokers for each partition, and two leaders", replicas)
	}
	s.expectDescribed("mirrored", replicas)
}

func partitionsAreReassigned(s *shell, c *firncluster.Cluster) {
	const execute, started = "kafka-reassign-partitions --execute --reassignment-json-file ", "Successfully started partition reassignments"
	controller := c.Settle(c.Brokers...)
	spare := c.Without(controller)[0]
	x, y, z := controller.Node, c.Without(controller, spare)[0].Node, spare.Node

	topics := s.file(`{"version":1,"topics":[{"topic":"mirrored"}]}`)
	generated := lines(s.output("", fmt.Sprintf("kafka-reassign-partitions --generate --broker-list %d,%d --topics-to-move-json-file %s", x, y, topics)))
	proposal := generated[len(generated)-1]
	if proposed := regexp.MustCompile(fmt.Sprintf(`"replicas":\[(%d,%d|%[2]d,%[1]d)\]`, x, y)).FindAllString(proposal, -1); len(proposed) != 2 {
		s.Fatalf("the proposal is %s", proposal)
	}
	plan := s.file(proposal)
	s.prints(execute+plan, started)
	s.verified(plan)

	// This move lasts for as long as the spare broker cannot claim the partition.
	claim := spare.Hold(func(r s3proxy.Request) bool { return strings.HasSuffix(r.Key, "/0/manifest") })
	plan = s.file(fmt.Sprintf(`{"version":1,"partitions":[{"topic":"mirrored","partition":0,"replicas":[%d,%d]},{"topic":"mirrored","partition":1,"replicas":[%d,%[1]d]}]}`, z, x, y))
	s.prints(execute+plan, started)
	s.prints("kafka-reassign-partitions --list", fmt.Sprintf("mirrored-0: replicas: %d,%d. adding: %[1]d.", z, x))
	claim.Release()
	s.verified(plan)
	s.expect("kafka-reassign-partitions --list", "No partition reassignments found.")
	s.expectDescribed("mirrored", [][]int32{{z, x}, {y, z}})
	s.expect("kafka-leader-election --election-type preferred --topic mirrored --partition 0", "Valid replica already elected for partitions mirrored-0")
	s.expectEnd("mirrored", 1)
}

func (s *shell) verified(plan string) {
	s.Helper()
	firnproc.Eventually(s, func() error {
		if printed := s.output("", "kafka-reassign-partitions --verify --reassignment-json-file "+plan); strings.Count(printed, "is completed.") != 2 {
			return fmt.Errorf("--verify prints:\n%s", printed)
		}
		return nil
	})
}

func anUncleanElectionGivesUpADeadDisk(s *shell, c *firncluster.Cluster) {
	s.create("fragile", 1)
	s.fill("fragile", 1, 2)
	s.upload("fragile")
	s.fill("fragile", 3)
	owner := c.Brokers[s.replicas("fragile")[0][0]-1]
	s.broker = c.Without(owner)[0].Options
	owner.Destroy()
	firnproc.Eventually(s, func() error {
		if !slices.ContainsFunc(c.Without(owner), func(b *firncluster.Broker) bool { return strings.Contains(b.Log(), "recovered a broker's journal") }) {
			return fmt.Errorf("nobody has recovered node %d", owner.Node)
		}
		return nil
	})

	s.prints("kafka-topics --describe --unavailable-partitions", fmt.Sprintf("Topic: fragile Partition: 0 Leader: none Replicas: %d ", owner.Node))
	s.refused("kafka-leader-election --election-type preferred --topic fragile --partition 0", "PreferredLeaderNotAvailableException")
	s.expect("kafka-leader-election --election-type unclean --topic fragile --partition 0", "Successfully completed leader election (UNCLEAN) for partitions fragile-0")
	s.expectEnd("fragile", 2)
}

// replicas returns each partition's, as Metadata has them.
func (s *shell) replicas(topic string) (replicas [][]int32) {
	s.Helper()
	topics, err := s.admin.ListTopics(s.Context(), topic)
	s.must(err)
	for _, p := range topics[topic].Partitions.Sorted() {
		replicas = append(replicas, p.Replicas)
	}
	return replicas
}

// expectDescribed requires each partition to be led by its first replica, with all in sync.
func (s *shell) expectDescribed(topic string, replicas [][]int32) {
	s.Helper()
	topics, err := s.admin.ListTopics(s.Context(), topic)
	s.must(err)
	id := topics[topic].ID
	want := []string{fmt.Sprintf("Topic: %s TopicId: %s PartitionCount: %d ReplicationFactor: %d Configs:", topic, base64.RawURLEncoding.EncodeToString(id[:]), len(replicas), len(replicas[0]))}
	for p, nodes := range replicas {
		list := strings.ReplaceAll(strings.Trim(fmt.Sprint(nodes), "[]"), " ", ",")
		want = append(want, fmt.Sprintf("Topic: %s Partition: %d Leader: %d Replicas: %s Isr: %[4]s Elr: LastKnownElr:", topic, p, nodes[0], list))
	}
	s.expect("kafka-topics --describe --topic "+topic, want...)
}

func (s *shell) expectEnd(topic string, want int64) {
	s.Helper()
	firnproc.Eventually(s, func() error {
		ends, err := s.admin.ListEndOffsets(s.Context(), topic)
		if end := ends[topic][0]; err == nil && (end.Err != nil || end.Offset != want) {
			err = fmt.Errorf("%s ends at %+v, want %d", topic, end, want)
		}
		return err
	})
}

// prints requires a command to print some text, among other.
func (s *shell) prints(line, want string) {
	s.Helper()
	if got := strings.Join(lines(s.output("", line)), "\n"); !strings.Contains(got, want) {
		s.Fatalf("%s printed\n%s\nwant %q in it", line, got, want)
	}
}

func (s *shell) file(content string) (path string) {
	s.Helper()
	path = filepath.Join(s.TempDir(), "file.json")
	s.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}
