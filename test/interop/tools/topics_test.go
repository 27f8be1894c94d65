package tools

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func topicsAreManaged(s *shell) {
	s.expect("kafka-topics --create --topic orders --partitions 2 --replication-factor 1 --config cleanup.policy=compact", "Created topic orders.")
	s.refused("kafka-topics --create --topic orders", "already exists")
	if listed := lines(s.output("", "kafka-topics --list")); !slices.Contains(listed, "orders") {
		s.Fatalf("kafka-topics lists %q", listed)
	}

	s.expect("kafka-topics --alter --topic orders --partitions 3")
	topics, err := s.admin.ListTopics(s.Context(), "orders")
	s.must(err)
	id := topics["orders"].ID
	want := []string{fmt.Sprintf("Topic: orders TopicId: %s PartitionCount: 3 ReplicationFactor: 1 Configs: cleanup.policy=compact", base64.RawURLEncoding.EncodeToString(id[:]))}
	for partition := range 3 {
		want = append(want, fmt.Sprintf("Topic: orders Partition: %d Leader: 1 Replicas: 1 Isr: 1 Elr: LastKnownElr:", partition))
	}
	s.expect("kafka-topics --describe --topic orders", want...)

	s.expect("kafka-topics --delete --topic orders")
	s.refused("kafka-topics --describe --topic orders", "Topic 'orders' does not exist")
}

func configsAreChanged(s *shell) {
	s.create("tuned", 1, "segment.ms=60000")
	const configs = "kafka-configs --entity-type topics --entity-name tuned "
	s.expect(configs+"--alter --add-config retention.ms=5000,cleanup.policy=[compact,delete] --delete-config segment.ms", "Completed updating config for topic tuned.")
	s.refused(configs+"--alter --add-config retention.ms=soon", "InvalidConfigurationException")
	s.expect(configs+"--describe",
		"Dynamic configs for topic tuned are:",
		"cleanup.policy=compact,delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, DEFAULT_CONFIG:log.cleanup.policy=delete}",
		"retention.ms=5000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=5000, DEFAULT_CONFIG:log.retention.hours=168}",
	)

	described := lines(s.output("", "kafka-configs --entity-type brokers --entity-name 1 --describe --all"))
	for _, want := range []string{
		"All configs for broker 1 are:",
		"num.partitions=1 sensitive=false synonyms={DEFAULT_CONFIG:num.partitions=1}",
		"group.initial.rebalance.delay.ms=0 sensitive=false synonyms={STATIC_BROKER_CONFIG:group.initial.rebalance.delay.ms=0, DEFAULT_CONFIG:group.initial.rebalance.delay.ms=3000}",
	} {
		if !slices.Contains(described, want) {
			s.Errorf("kafka-configs does not print %q:\n%s", want, strings.Join(described, "\n"))
		}
	}
}

func logDirsHaveSizes(s *shell) {
	s.create("sized", 2, "retention.ms=-1")
	s.fill("sized", 1, 2, 3)
	segment, err := os.Stat(filepath.Join(s.broker.DataDir, "sized-0", "00000000000000000000.log"))
	s.must(err)

	type partition struct {
		Partition string
		Size      int64
	}
	var report struct {
		Brokers []struct {
			Broker  int
			LogDirs []struct {
				LogDir     string
				Error      *string
				Partitions []partition
			}
		}
	}
	printed := lines(s.output("", "kafka-log-dirs --describe --topic-list sized"))
	s.must(json.Unmarshal([]byte(printed[len(printed)-1]), &report))
	if len(report.Brokers) != 1 || report.Brokers[0].Broker != 1 || len(report.Brokers[0].LogDirs) != 1 {
		s.Fatalf("want one directory of broker 1: %s", printed)
	}
	dir := report.Brokers[0].LogDirs[0]
	slices.SortFunc(dir.Partitions, func(a, b partition) int { return strings.Compare(a.Partition, b.Partition) })
	if want := []partition{{"sized-0", segment.Size()}, {"sized-1", 0}}; dir.LogDir != s.broker.DataDir || dir.Error != nil || !slices.Equal(dir.Partitions, want) {
		s.Fatalf("want %v in %s: %s", want, s.broker.DataDir, printed)
	}
}
