package differential

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const manual = "docs/compatibility.md"

// accepted are the differences that Firn keeps. The manual has the reason for each subject.
var accepted = []allowance{
	{"APIs and features", "api versions: *", "ApiVersions.ApiKeys[*]|ApiVersions.*Features[*]", present, absent},
	{"APIs and features", "api versions: *", "ApiVersions.ApiKeys[*].M*Version|ApiVersions.FinalizedFeaturesEpoch", "*", "*"},

	{"Old record formats", "bad batches: format *, before v3", "*.ErrorCode", "INVALID_RECORD", "UNSUPPORTED_FOR_MESSAGE_FORMAT"},
	{"Unreadable batches", "bad batches: unknown codec", "*.ErrorCode", "UNKNOWN_SERVER_ERROR", "UNSUPPORTED_COMPRESSION_TYPE"},
	{"Unreadable batches", "bad batches: not in its codec", "*.ErrorCode", "UNKNOWN_SERVER_ERROR", "INVALID_RECORD"},
	{"Offsets that skip", "bad batches: offsets skip*", "*.ErrorCode", "NONE|UNKNOWN_SERVER_ERROR", "INVALID_RECORD"},
	{"Offsets that skip", "bad batches: offsets skip*", "*.BaseOffset|*.ErrorRecords[0]", "0|" + absent, "-1|" + present},
	{"Log start in a refusal", "bad batches: *|*: too large*|transactional batches: *|transaction timeout: produce", "Produce.*.LogStartOffset", "-1", "0"},
	{"Record errors", "a topic's rules: two bad records", "*.ErrorRecords[1]", present, absent},
	{"Repeated batch", "sequences: repeated*", "*.LogAppendTime", "16000000000*", "-1"},
	{"Whole batches", "fetch limits: a batch and a half", "*.CutOff", "true", "false"},
	{"zstd for old consumers", "fetch: a zstd topic, before v10", "*.ErrorCode", "NONE", "UNSUPPORTED_COMPRESSION_TYPE"},
	{"zstd for old consumers", "fetch: a zstd topic, before v10", "*.HighWatermark|*.LastStableOffset|*.LogStartOffset|*.Batches[0]", "*", "-1|" + absent},
	{"Epochs below -1", "fetch: negative epoch", "*.ErrorCode", "NONE", "FENCED_LEADER_EPOCH"},
	{"Epochs below -1", "fetch: negative epoch", "*.HighWatermark|*.LastStableOffset|*.LogStartOffset|*.Batches[0]", "*", "-1|" + absent},
	{"Empty and repeated entries", "list offsets: no partitions|commit alone: no partitions", "*.Topics[t]", absent, present},
	{"Empty and repeated entries", "list offsets: repeated partition", "*[0 again]", absent, present},
	{"Empty and repeated entries", "group admin: describe one twice", "*[simple again]", present, absent},
	{"Order of aborts", "isolation: committed from *", "*.AbortedTransactions[*].FirstOffset", "2|3", "2|3"},
	{"Order of aborts", "isolation: committed from *", "*.AbortedTransactions[*].ProducerID", "x starts|y starts", "x starts|y starts"},
	{"A producer's last timestamp", "*: producers", "*.LastTimestamp", "16000000000*", "now"},

	{"Auto-creation", "metadata: auto-creation", "*.ErrorCode", "UNKNOWN_TOPIC_OR_PARTITION", "NONE"},
	{"Auto-creation", "metadata: auto-creation", "*.Partitions[*]|*.TopicID", absent + "|" + noID, "*"},
	{"Metadata by id", "metadata: by id, before v12*", "*", "*", "*"},
	{"Validating a topic", "create topics: validate only", "*.TopicID", "an id", noID},
	{"More replicas than brokers", "create topics: more replicas than brokers", "*.ErrorCode", "INVALID_REPLICATION_FACTOR", "NONE"},
	{"More replicas than brokers", "create topics: more replicas than brokers", "*.ErrorMessage|*.Configs[*]|*.NumPartitions|*.ReplicationFactor", "*", "*"},
	{"Too many partitions", "create topics: too many partitions", "*.ErrorCode", "POLICY_VIOLATION", "INVALID_PARTITIONS"},

	{"Always tiered", "*", "*.Configs[remote.storage.enable].Value", `"false"`, `"true"`},
	{"Always tiered", "config values: *", "*[remote.storage.enable=true].ErrorCode", "INVALID_CONFIG", "NONE"},
	{"Always tiered", "config values: *", "*[remote.storage.enable=False].ErrorCode", "NONE", "INVALID_CONFIG"},
	{"Always tiered", "list offsets: place -6", "*.Offset|*.LeaderEpoch", "-1", "0"},
	{"`segment.bytes`", "*", "*.Configs[segment.bytes]*.Value", `"1073741824"`, `"134217728"`},
	{"`segment.bytes`", "config values: *", "*[segment.bytes=*].ErrorCode", "INVALID_CONFIG", "NONE"},
	{"`max.compaction.lag.ms`", "*", "*.Configs[max.compaction.lag.ms]*.Value", `"9223372036854775807"`, `"604800000"`},
	{"Synonyms", "describe configs: a topic", "*[retention.ms].ConfigSynonyms[1]|*[segment.ms].ConfigSynonyms[0]|*[segment.jitter.ms].ConfigSynonyms[0]|*[flush.ms].ConfigSynonyms[0]", absent, present},
	{"Broker settings", "describe configs: the broker", "*.ReadOnly", "false", "true"},
	{"Broker settings", "edit configs: a dynamic broker setting", "*.ErrorCode", "NONE", "INVALID_REQUEST"},
	{"Other configs", "describe configs: loggers|describe configs: a group", "*.ErrorCode", "NONE", "INVALID_REQUEST"},
	{"Unknown operation", "edit configs: unknown operation", "*.ErrorCode", "UNKNOWN_SERVER_ERROR", "INVALID_REQUEST"},
}

// acceptedWhenSecured are those that show with SASL and ACLs.
var acceptedWhenSecured = []allowance{
	{"APIs and features", "ApiVersions: *|logins out of turn: *", "ApiVersions.ApiKeys[*]|ApiVersions.*Features[*]", present, absent},
	{"APIs and features", "ApiVersions: *|logins out of turn: *", "ApiVersions.ApiKeys[*].M*Version|ApiVersions.FinalizedFeaturesEpoch", "*", "*"},
	{"A producer's last timestamp", "DescribeProducers: authorized", "*.LastTimestamp", "16000000000*", "now"},
	{"Validating a topic", "cluster shortcuts: create*", "*.TopicID", "an id", noID},
	{"Other configs", "mixed topics: describe a group", "*.ErrorCode", groupRefused, invalid},

	{"Meaningless numbers in an ACL", "bad acls: create: any *", "*.ErrorCode", "UNKNOWN_SERVER_ERROR", invalid},
	{"Meaningless numbers in an ACL", "acl numbers: * 0", "*ACLs", closed, present},
	{"Refusing to describe users", "DescribeUserSCRAMCredentials: *", "*.Results[blank]", present, absent},
	{"Refusing to describe users", "DescribeUserSCRAMCredentials: *", "*.Results[ada]", absent, present},
	{"A request in place of a token", "*: * in place of a token", "ApiVersions|DescribeACLs", present, closed},
	{"ApiVersions twice before a login", "logins out of turn: versions twice", "ApiVersions", closed, present},
	{"Logging in again by an unknown mechanism", "logging in again: an unknown mechanism: handshake", "SASLHandshake", closed, present},
}

func TestTheManualListsTheAcceptedDifferences(t *testing.T) {
	page, err := os.ReadFile("../../../" + manual)
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Answers that differ from Kafka's\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, table, _ := strings.Cut(section, "|---|\n")

	var listed, subjects []string
	for _, row := range regexp.MustCompile(`(?m)^\| (.+?) \|`).FindAllStringSubmatch(table, -1) {
		listed = append(listed, row[1])
	}
	for _, a := range slices.Concat(accepted, acceptedWhenSecured) {
		if !slices.Contains(subjects, a.subject) {
			subjects = append(subjects, a.subject)
		}
	}
	if !slices.Equal(listed, subjects) {
		t.Errorf("%s lists\n%q\nand the test accepts\n%q", manual, listed, subjects)
	}
}
