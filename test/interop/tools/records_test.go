package tools

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/firnlog/firn/internal/testkit/firnproc"
)

func keysAndNullsMakeTheRoundTrip(s *shell) {
	s.create("users", 1, "cleanup.policy=compact")
	// The tool's own timeout is 1.5 s, which a busy machine can miss.
	s.output("ada:London\ngrace:New York\nada:Paris\ngrace:NULL\nalan:\n",
		"kafka-console-producer --topic users --request-timeout-ms 60000 --reader-property parse.key=true --reader-property key.separator=: --reader-property null.marker=NULL")

	const consume = "kafka-console-consumer --topic users --from-beginning --formatter-property print.offset=true --formatter-property print.key=true " +
		"--formatter-property null.literal=<null> --max-messages "
	s.expect(consume+"5", "Offset:0 ada London", "Offset:1 grace New York", "Offset:2 ada Paris", "Offset:3 grace <null>", "Offset:4 alan")
	s.upload("users")
	s.expect(consume+"3", "Offset:2 ada Paris", "Offset:3 grace <null>", "Offset:4 alan")
}

// tiered makes a topic of two partitions. The first has offsets 0 to 3 only in
// the bucket, and 4 and 5 only on the disk. The second is empty.
func (s *shell) tiered(topic string) {
	s.create(topic, 2, "retention.ms=-1", "local.retention.bytes=0")
	s.fill(topic, 1000, 2000, 9000, 4000)
	s.upload(topic)
	firnproc.Eventually(s, func() error {
		if _, err := os.Stat(filepath.Join(s.broker.DataDir, topic+"-0", "00000000000000000000.log")); err == nil {
			return fmt.Errorf("%s has not been evicted", topic)
		}
		return nil
	})
	s.fill(topic, 5000, 6000)
}

func offsetsSpanBothTiers(s *shell) {
	s.tiered("tiers")
	const offsets = "kafka-get-offsets --topic tiers --time "
	s.expect(offsets+"earliest", "tiers:0:0", "tiers:1:0")
	s.expect(offsets+"latest", "tiers:0:6", "tiers:1:0")
	s.expect(offsets+"earliest-local", "tiers:0:4", "tiers:1:0")
	s.expect(offsets+"latest-tiered", "tiers:0:3")
	s.expect(offsets+"max-timestamp", "tiers:0:2")
	s.expect(offsets+"1500", "tiers:0:1")
}

func coldRecordsAreDeleted(s *shell) {
	s.tiered("trimmed")
	plan := filepath.Join(s.TempDir(), "offsets.json")
	s.must(os.WriteFile(plan, []byte(`{"version": 1, "partitions": [
		{"topic": "trimmed", "partition": 0, "offset": 2},
		{"topic": "trimmed", "partition": 1, "offset": -1}
	]}`), 0o600))
	s.expect("kafka-delete-records --offset-json-file "+plan,
		"Executing records delete operation",
		"Records delete operation completed:",
		"partition: trimmed-0 low_watermark: 2",
		"partition: trimmed-1 low_watermark: 0",
	)
	s.expect("kafka-console-consumer --topic trimmed --partition 0 --offset earliest --max-messages 2 --formatter-property print.offset=true",
		"Offset:2 value", "Offset:3 value")
}
