package main

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestTopicsAreCreatedListedDescribedAndDeleted(t *testing.T) {
	s := withBroker(t, map[string]string{"num.partitions": "3", "log.retention.hours": "1"})
	s.prints("topic list --json", "[]\n")
	s.prints("topic create users -p 2 -c cleanup.policy=delete,compact", "Created topic users with 2 partitions.\n")
	s.shows("topic create b a", "b with 3 partitions", "a with 3 partitions")
	s.prints("topic list", "a\nb\nusers\n")

	s.pipe("k:v\n", "produce users -K : -p 1").succeeds()
	s.shows("topic describe users", "0 1 0 0 0 1 1 0 0 1 CONFIG VALUE SOURCE cleanup.policy delete,compact topic retention.ms 3600000 broker")
	var d topicDescription
	if err := json.Unmarshal([]byte(s.run("topic describe users --all --json")), &d); err != nil {
		t.Fatal(err)
	}
	if d.ID.IsZero() || d.Partitions[1].EndOffset != 1 || !slices.Contains(d.Configs, configDescription{"segment.bytes", "134217728", "default"}) {
		t.Errorf("got %+v", d)
	}

	s.run("topic delete a users")
	s.shows("topic list --json", `[ { "name": "b", "partitions": 3 } ]`)
}

func TestTopicMistakesAreExplainedAndChangeNothing(t *testing.T) {
	s := withBroker(t, nil)
	s.run("topic create t")
	for line, want := range map[string]string{
		"topic create t":                  "already exists",
		"topic create u -c retenton.ms=1": "the nearest is retention.ms",
		"topic create u -p 0":             "at least one",
		"topic create a/b":                "ASCII letters",
		"topic describe u":                `no topic "u"`,
		"topic delete u":                  `no topic "u"`,
		"consume u":                       `no topic "u"`,
	} {
		s.fails(line, want)
	}
	s.run("topic create t --if-not-exists")
	s.run("topic delete u --if-exists")
	s.prints("topic list", "t\n")
}

func TestTopicConfigsHaveAVariableOfTheirOwn(t *testing.T) {
	s := withBroker(t, nil)
	s.env["FIRN_CONFIG"] = "server.properties"
	s.env["FIRN_TOPIC_CONFIG"] = "cleanup.policy=compact,delete retention.ms=1"
	s.run("topic create t -c retention.ms=2")
	s.shows("topic describe t", "cleanup.policy compact,delete topic", "retention.ms 2 topic")
}

func TestAlterGrowsATopicAndSetsAndDeletesItsConfigs(t *testing.T) {
	s := withBroker(t, nil)
	s.run("topic create t -c retention.ms=5 -c segment.ms=7")
	s.prints("topic alter t -p 3 -c cleanup.policy=compact,delete --delete-config retention.ms,flush.ms", `Topic t has cleanup.policy=compact,delete.
Topic t has the default flush.ms.
Topic t has the default retention.ms.
Topic t has 3 partitions.
`)
	s.shows("topic describe t", "2 1 0 0 0 CONFIG VALUE SOURCE cleanup.policy compact,delete topic segment.ms 7 topic")
	s.prints("topic alter t --partitions 4", "Topic t has 4 partitions.\n")
}

func TestAnAlterWithOneMistakeChangesNothing(t *testing.T) {
	s := withBroker(t, nil)
	s.run("topic create t -p 2 -c retention.ms=5")
	before := s.run("topic describe t")
	for line, want := range map[string]string{
		"topic alter t":                                            "nothing to change",
		"topic alter u -p 3":                                       `no topic "u"`,
		"topic alter t -p 1 -c retention.ms=6":                     "has 2 already",
		"topic alter t -p 0":                                       "can only grow",
		"topic alter t -p 3 -c retention.ms=soon":                  `retention.ms="soon"`,
		"topic alter t -p 3 --delete-config retenton.ms":           "the nearest is retention.ms",
		"topic alter t -c segment.ms=1 --delete-config segment.ms": "both set and deleted",
	} {
		s.fails(line, want)
	}
	s.prints("topic describe t", before)
}
