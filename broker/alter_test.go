package broker

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/record"
)

// replaceRequest takes configs as NAME=VALUE, or NAME for a null.
func replaceRequest(topic string, configs ...string) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, pair := range configs {
		c := kmsg.AlterConfigsRequestResourceConfig{Name: pair}
		if name, value, ok := strings.Cut(pair, "="); ok {
			c.Name, c.Value = name, &value
		}
		resource.Configs = append(resource.Configs, c)
	}
	return &kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

func (c *client) replace(req *kmsg.AlterConfigsRequest) kmsg.AlterConfigsResponseResource {
	c.t.Helper()
	return ask[*kmsg.AlterConfigsResponse](c, req).Resources[0]
}

func TestAlterConfigsPutsBackTheDefaultOfWhatItDoesNotName(t *testing.T) {
	b := start(t)
	b.create("t", 1, "max.message.bytes=10", "retention.ms=5000")
	expectCode(t, b.replace(replaceRequest("t", "retention.ms=-1")).ErrorCode, nil)
	expectEqual(t, "retention", b.configOf("t", "retention.ms"), "-1")
	b.produce("t", 0, batchOf("longer than ten bytes"))
}

func TestABadOrTrialReplacementChangesNothing(t *testing.T) {
	b := start(t)
	b.create("t", 1, "retention.ms=1000")
	trial, twice, broker := replaceRequest("t"), replaceRequest("t"), replaceRequest("1")
	trial.ValidateOnly, broker.Resources[0].ResourceType = true, kmsg.ConfigResourceTypeBroker
	twice.Resources = append(twice.Resources, twice.Resources...)
	expectCode(t, b.replace(trial).ErrorCode, nil)
	for _, c := range []struct {
		req     *kmsg.AlterConfigsRequest
		want    error
		message string
	}{
		{twice, kerr.InvalidRequest, "more than once"},
		{broker, kerr.InvalidRequest, "when it starts"},
		{replaceRequest("other"), kerr.UnknownTopicOrPartition, "unknown topic"},
		{replaceRequest("t", "segment.ms"), kerr.InvalidRequest, "no value"},
		{replaceRequest("t", "segment.ms=1", "segment.ms=2"), kerr.InvalidRequest, "more than once"},
		{replaceRequest("t", "segmnet.ms=1"), kerr.InvalidConfig, "the nearest is segment.ms"},
		{replaceRequest("t", "remote.storage.enable=false"), kerr.InvalidConfig, "lives in the bucket"},
	} {
		result := b.replace(c.req)
		expectCode(t, result.ErrorCode, c.want)
		expectMention(t, *result.ErrorMessage, c.message)
	}
	expectEqual(t, "value", b.configOf("t", "retention.ms"), "1000")
}

func TestSwitchingToCompactCompactsWhatIsOnlyInTheBucket(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 1)
	b.produce("t", 0, batchOf("a", "b"))
	b = b.restartCold()
	b.produce("t", 0, batchOf("a", "c"))
	b = b.restartCold()

	expectCode(t, b.alter(alterRequest("t", set("cleanup.policy", "compact"))), nil)
	keyless := record.Build(record.BuildOptions{}, record.Record{Value: []byte("v")})
	expectCode(t, b.tryProduce(produceRequest("t", 0, keyless)).ErrorCode, kerr.InvalidRecord)
	eventually(t, "the first a is gone", func() bool { return slices.Equal(b.readAll("t"), []string{"b", "a", "c"}) })
}

func TestSwitchingToDeleteExpiresWhatIsOnlyInTheBucket(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 1, "cleanup.policy=compact", "retention.ms=1")
	b.produce("t", 0, batchOf("a", "b"))
	b = b.restartCold()
	expectEqual(t, "values", b.readAll("t"), []string{"a", "b"})

	expectCode(t, b.alter(alterRequest("t", set("cleanup.policy", "delete"))), nil)
	eventually(t, "the records expire", func() bool { return b.offset("t", earliest) == 2 })
}

func TestCompressionTypeRecodesWhatIsStoredFromThenOn(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 1)
	value := strings.Repeat("x", 2000)
	var want []record.Codec
	for stored, name := range []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"} {
		expectCode(t, b.alter(alterRequest("t", set("compression.type", name))), nil)
		for sent := record.None; sent <= record.Zstd; sent++ {
			b.produce("t", 0, record.Build(record.BuildOptions{Codec: sent}, recordsOf(value)...))
			want = append(want, record.Codec(stored))
		}
	}

	result := b.restartCold().fetch(waiting(fetchRequest("t", 0)))[0]
	expectEqual(t, "values", valuesIn(t, result), slices.Repeat([]string{value}, len(want)))
	for i, batch := range batchesIn(t, result) {
		expectEqual(t, fmt.Sprint("codec of batch ", i), batch.Codec(), want[i])
		expectEqual(t, fmt.Sprint("batch ", i, " is small"), len(batch) < len(value), want[i] != record.None)
	}
}

func TestAnInternalTopicCannotBeGrownTrimmedOrConfiguredIntoLosingData(t *testing.T) {
	// With this default, dropping the override would do no harm until a start without it.
	b := start(t, "log.cleanup.policy=compact")
	const topic = offsetsTopic
	expectCode(t, ask[*kmsg.FindCoordinatorResponse](b.client, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"}).ErrorCode, nil)
	expectCode(t, b.grow(growRequest(topic, 100)).ErrorCode, kerr.InvalidTopicException)
	expectCode(t, b.tryTrim(trimRequest(topic, latest))[0].ErrorCode, kerr.InvalidTopicException)
	for _, change := range []alteredConfig{
		set("cleanup.policy", "delete"),
		set("delete.retention.ms", "0"),
		{Name: "cleanup.policy", Op: kmsg.IncrementalAlterConfigOpAppend, Value: new("delete")},
		{Name: "cleanup.policy", Op: kmsg.IncrementalAlterConfigOpDelete},
	} {
		expectCode(t, b.alter(alterRequest(topic, change)), kerr.InvalidConfig)
	}
	expectCode(t, b.replace(replaceRequest(topic, "segment.ms=60000")).ErrorCode, kerr.InvalidConfig)
	expectCode(t, b.alter(alterRequest(topic, set("segment.ms", "60000"))), nil)
}
