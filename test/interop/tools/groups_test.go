package tools

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

func groupsAreDescribedAndReset(s *shell) {
	s.create("events", 1, "retention.ms=-1")
	s.fill("events", 1000, 2000, 3000, 4000, 5000)
	const (
		groups    = "kafka-consumer-groups --group billing "
		consume   = "kafka-console-consumer --topic events --group billing --formatter-property print.offset=true --max-messages "
		described = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"
		reset     = "GROUP TOPIC PARTITION NEW-OFFSET"
	)
	s.expect(consume+"3 --from-beginning", "Offset:0 value", "Offset:1 value", "Offset:2 value")
	s.expect(groups+"--describe", described, "billing events 0 3 5 2 - - -")

	s.expect(groups+"--reset-offsets --topic events --to-datetime 1970-01-01T00:00:01.500Z --execute", reset, "billing events 0 1")
	s.expect(consume+"1", "Offset:1 value")

	member, err := kgo.NewClient(kgo.SeedBrokers(s.broker.Addr), kgo.ClientID("biller"),
		kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("events"), kgo.DisableAutoCommit())
	s.must(err)
	defer member.Close()
	s.must(member.PollRecords(s.Context(), 1).Err())
	id, _ := member.GroupMetadata()
	s.expect(groups+"--describe", described, fmt.Sprintf("billing events 0 2 5 3 %s /127.0.0.1 biller", id))
	s.expect(groups+"--reset-offsets --topic events --to-earliest --execute",
		"Error: Assignments can only be reset if the group 'billing' is inactive, but the current state is Stable.", reset)

	member.Close()
	s.expect(groups+"--delete", "Deletion of requested consumer groups ('billing') was successful.")
}
