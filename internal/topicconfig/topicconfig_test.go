package topicconfig

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/setting"
)

// values reads "name=value name=value".
func values(text string) map[string]string {
	m := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		m[name] = value
	}
	return m
}

func defaults(t *testing.T, broker string) Defaults {
	t.Helper()
	d, err := NewDefaults(values(broker))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func resolve(t *testing.T, broker, topic string) *Config {
	t.Helper()
	c, err := defaults(t, broker).Resolve(values(topic))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func entry(entries []Entry, name string) Entry {
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name }); i >= 0 {
		entries[i].Doc = ""
		return entries[i]
	}
	return Entry{}
}

func TestTheDefaultsAreKafkasButForSegmentSizeAndCompactionLag(t *testing.T) {
	const day = 86_400_000
	want := Config{
		Delete: true, SegmentBytes: 128 << 20, SegmentMs: 7 * day, IndexIntervalBytes: 4096,
		RetentionMs: 7 * day, RetentionBytes: -1, LocalRetentionMs: -2, LocalRetentionBytes: -2,
		DeleteRetentionMs: day, MaxCompactionLagMs: 7 * day, MinCleanableDirtyRatio: 0.5,
		MaxMessageBytes: 1<<20 + 12, MaxRecordBytes: 2147483639, TimestampBeforeMaxMs: 1<<63 - 1, TimestampAfterMaxMs: 3_600_000,
	}
	if got, err := (Defaults{}).Resolve(nil); err != nil || *got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEachOverrideReachesItsField(t *testing.T) {
	got := resolve(t, "", `cleanup.policy=compact segment.bytes=1 segment.ms=2 index.interval.bytes=3 retention.ms=40 retention.bytes=50
		local.retention.ms=6 local.retention.bytes=7 delete.retention.ms=8 min.compaction.lag.ms=9 max.compaction.lag.ms=10
		min.cleanable.dirty.ratio=0.00 max.message.bytes=11 max.decompressed.message.bytes=14 message.timestamp.type=LogAppendTime message.timestamp.before.max.ms=12
		message.timestamp.after.max.ms=13 compression.type=zstd unclean.leader.election.enable=TRUE remote.storage.enable=true`)
	want := Config{true, false, 1, 2, 3, 40, 50, 6, 7, 8, 9, 10, 0, 11, 14, true, 12, 13, true, record.Zstd, true}
	if *got != want {
		t.Errorf("got  %+v\nwant %+v", *got, want)
	}
	rules := record.Rules{MaxBytes: 11, MaxRecordBytes: 14, NeedKeys: true, LogAppendTime: true, Now: 99, MaxBeforeMs: 12, MaxAfterMs: 13, Recode: true, Codec: record.Zstd}
	if got.Rules(99) != rules {
		t.Errorf("got %+v", got.Rules(99))
	}
	if c := resolve(t, "", "compression.type=uncompressed retention.bytes=-5 segment.bytes=2000000 internal.segment.bytes=100"); !c.Recode || c.Codec != record.None || c.RetentionBytes != -1 || c.SegmentBytes != 100 {
		t.Errorf("got %+v", c)
	}
}

func TestTheCleanupPolicyIsDescribedAsItWasGiven(t *testing.T) {
	for policy, want := range map[string][2]bool{"compact": {true, false}, "delete": {false, true}, "compact,delete": {true, true}, "delete,compact": {true, true}, "": {}} {
		c := resolve(t, "", "cleanup.policy="+policy)
		described := entry(Defaults{}.Describe(values("cleanup.policy="+policy)), "cleanup.policy")
		if [2]bool{c.Compact, c.Delete} != want || described.Value != policy {
			t.Errorf("%q gives compact %v, delete %v, described as %q", policy, c.Compact, c.Delete, described.Value)
		}
	}
}

func TestABadOverrideIsRefusedWithItsCause(t *testing.T) {
	for overrides, want := range map[string]string{
		"retenton.ms=1":                                       "the nearest is retention.ms",
		"cleanup_policy=compact":                              "the nearest is cleanup.policy",
		"log.retention.hours=1":                               "a topic takes retention.ms",
		"retention.ms=-2":                                     `retention.ms="-2": want -1 or more`,
		"segment.bytes=0":                                     "want 1 or more",
		"segment.bytes=2147483648":                            "to 2147483647",
		"segment.bytes=1MiB":                                  "no unit",
		"cleanup.policy=compact,":                             `"compact,delete"`,
		"compression.type=none":                               "uncompressed",
		"compression.gzip.level=0":                            "from 1 to 9",
		"min.insync.replicas=0":                               "want 1 or more",
		"leader.replication.throttled.replicas=*,1:2":         "PARTITION:BROKER",
		"remote.storage.enable=false":                         "lives in the bucket",
		"min.compaction.lag.ms=2 max.compaction.lag.ms=1":     "at least min.compaction.lag.ms",
		"retention.ms=1 local.retention.ms=2":                 "at most retention.ms",
		"retention.bytes=1 local.retention.bytes=-1":          "at most retention.bytes",
		strings.Repeat("n", 40_000) + "=1":                    "no topic config has that name",
		"min.insync.replicas=" + strings.Repeat("\a", 40_000): "whole number",
	} {
		_, err := Defaults{}.Resolve(values(overrides))
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) || len(err.Error()) > 1000 {
			t.Errorf("%.60s: got %.200v, want %q", overrides, err, want)
		}
	}
}

func TestTheMoreSpecificCompactionLagMovesTheOther(t *testing.T) {
	for _, c := range []struct {
		broker, topic string
		want          int64
	}{
		{"", "min.compaction.lag.ms=999999999999", 999999999999},
		{"log.cleaner.min.compaction.lag.ms=999999999999", "", 999999999999},
		{"log.cleaner.max.compaction.lag.ms=5", "min.compaction.lag.ms=9", 9},
		{"log.cleaner.min.compaction.lag.ms=9", "max.compaction.lag.ms=5", 5},
	} {
		got := resolve(t, c.broker, c.topic)
		described := entry(defaults(t, c.broker).Describe(values(c.topic)), "max.compaction.lag.ms")
		if got.MinCompactionLagMs != c.want || got.MaxCompactionLagMs != c.want || described.Value != setting.Number(c.want).Text {
			t.Errorf("%+v: lags are %d and %d, described as %s", c, got.MinCompactionLagMs, got.MaxCompactionLagMs, described.Value)
		}
	}
}

func TestALowerBrokerRetentionDoesNotInvalidateATopic(t *testing.T) {
	if c := resolve(t, "log.retention.ms=1", "local.retention.ms=1000"); c.RetentionMs != 1 || c.LocalRetentionMs != 1000 {
		t.Errorf("got %+v", c)
	}
}

func TestTheFinestBrokerUnitWins(t *testing.T) {
	for broker, want := range map[string]int64{
		"log.retention.hours=2":                         7_200_000,
		"log.retention.hours=2147483647":                2147483647 * 3_600_000,
		"log.retention.hours=2 log.retention.minutes=3": 180_000,
		"log.retention.minutes=3 log.retention.ms=4":    4,
		"log.retention.hours=-1":                        -1,
		"log.retention.ms=-7 num.partitions=3":          -1,
	} {
		if got := resolve(t, broker, "").RetentionMs; got != want {
			t.Errorf("%s: retention.ms is %d, want %d", broker, got, want)
		}
	}
}

func TestABadBrokerDefaultIsRefusedByItsOwnName(t *testing.T) {
	for broker, want := range map[string]string{
		"log.roll.hours=0":                        "log.roll.hours",
		"log.retention.ms=1 log.retention.hours=": "log.retention.hours",
		"log.cleaner.min.compaction.lag.ms=2 log.cleaner.max.compaction.lag.ms=1": "max.compaction.lag.ms",
	} {
		if _, err := NewDefaults(values(broker)); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", broker, err)
		}
	}
}

func TestDescribeGivesSourcesAndSynonymsInOrder(t *testing.T) {
	d := defaults(t, "log.retention.hours=2 log.segment.bytes=1000")
	topic, broker := d.Describe(values("retention.ms=5")), d.DescribeBroker()
	hours := []Synonym{{"log.retention.hours", "2", 4}, {"log.retention.hours", "168", 5}}
	for _, want := range []Entry{
		{Name: "retention.ms", Value: "5", Source: 1, Type: 5, Synonyms: append([]Synonym{{"retention.ms", "5", 1}}, hours...)},
		{Name: "segment.bytes", Value: "1000", Source: 4, Type: 3, Synonyms: []Synonym{{"log.segment.bytes", "1000", 4}, {"log.segment.bytes", "134217728", 5}}},
		{Name: "cleanup.policy", Value: "delete", Source: 5, Type: 7, Synonyms: []Synonym{{"log.cleanup.policy", "delete", 5}}},
		{Name: "remote.storage.enable", Value: "true", Source: 5, Type: 1},
		{Name: "log.retention.hours", Value: "2", Source: 4, Type: 3, Synonyms: hours},
		{Name: "log.retention.ms", Null: true, Source: 5, Type: 5},
	} {
		if got := entry(slices.Concat(topic, broker), want.Name); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func TestWhatIsDescribedCanBeSetOnAnotherTopic(t *testing.T) {
	copied := map[string]string{}
	for _, e := range (Defaults{}).Describe(nil) {
		copied[e.Name] = e.Value
	}
	got, err := Defaults{}.Resolve(copied)
	if err != nil || *got != *resolve(t, "", "") || len(copied) != len(table)-1 {
		t.Errorf("%d configs give %+v, %v", len(copied), got, err)
	}
}
