package broker

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestATopicsConfigsComeWithTheirSourcesAndSynonyms(t *testing.T) {
	b := start(t, "log.retention.ms=5000", "log.segment.bytes=2000000")
	b.create("t", 1, "cleanup.policy=compact", "segment.bytes=3000000")
	req := describeRequest(kmsg.ConfigResourceTypeTopic, "t")
	plain := b.describe(req)
	for name, want := range map[string]string{
		"cleanup.policy":      "compact DYNAMIC_TOPIC_CONFIG",
		"retention.ms":        "5000 STATIC_BROKER_CONFIG",
		"delete.retention.ms": "86400000 DEFAULT_CONFIG",
	} {
		expectEqual(t, name, fmt.Sprint(*plain[name].Value, " ", plain[name].Source), want)
	}
	expectEqual(t, "unasked extras", plain["segment.bytes"].ConfigSynonyms == nil && plain["segment.bytes"].Documentation == nil, true)

	req.IncludeSynonyms, req.IncludeDocumentation = true, true
	full := b.describe(req)["segment.bytes"]
	var synonyms []string
	for _, s := range full.ConfigSynonyms {
		synonyms = append(synonyms, s.Name+"="+*s.Value)
	}
	expectEqual(t, "synonyms", synonyms, []string{"segment.bytes=3000000", "log.segment.bytes=2000000", "log.segment.bytes=134217728"})
	expectEqual(t, "type", full.ConfigType, kmsg.ConfigTypeInt)
	expectMention(t, *full.Documentation, "segment")

	old := b.describe(at(0, req))
	expectEqual(t, "defaults in v0", []bool{old["segment.bytes"].IsDefault, old["segment.ms"].IsDefault}, []bool{false, true})
	expectEqual(t, "those named", len(b.describe(describeRequest(kmsg.ConfigResourceTypeTopic, "t", "segment.ms", "unknown"))), 1)
}

func TestABrokerDescribesItsTopicDefaultsAndTheOtherSettingsInForce(t *testing.T) {
	c := testConfig(t, "num.partitions=3", "node.id=2")
	c.NodeID = 7
	b := startWith(t, c)
	configs := b.describe(describeRequest(kmsg.ConfigResourceTypeBroker, "7"))
	for name, want := range map[string]string{
		"num.partitions": "3", "default.replication.factor": "1", "node.id": "7", "log.dirs": c.DataDir, "listeners": "PLAINTEXT://" + b.Addr(),
	} {
		expectEqual(t, name, *configs[name].Value, want)
	}
	expectEqual(t, "defaults set at run time", len(b.describe(describeRequest(kmsg.ConfigResourceTypeBroker, ""))), 0)
}

func TestConnectGetsExactlyCompactBack(t *testing.T) {
	b := start(t)
	for i, spelt := range []string{"compact", " compact "} {
		topic := fmt.Sprint("connect-", i)
		b.create(topic, 1, "cleanup.policy="+spelt)
		expectEqual(t, "policy", b.configOf(topic, "cleanup.policy"), "compact")
	}
}

func TestDescribingWhatIsNotThereGetsItsError(t *testing.T) {
	b := start(t)
	for req, want := range map[*kmsg.DescribeConfigsRequest]error{
		describeRequest(kmsg.ConfigResourceTypeTopic, "other"):     kerr.UnknownTopicOrPartition,
		describeRequest(kmsg.ConfigResourceTypeTopic, "no spaces"): kerr.InvalidTopicException,
		describeRequest(kmsg.ConfigResourceTypeBroker, "2"):        kerr.InvalidRequest,
		describeRequest(99, "1"):                                   kerr.InvalidRequest,
	} {
		expectCode(t, ask[*kmsg.DescribeConfigsResponse](b.client, req).Resources[0].ErrorCode, want)
	}
}

func alterRequest(topic string, configs ...alteredConfig) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []alteredResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: configs},
	}}
}

func (c *client) alter(req *kmsg.IncrementalAlterConfigsRequest) (code int16) {
	c.t.Helper()
	return ask[*kmsg.IncrementalAlterConfigsResponse](c, req).Resources[0].ErrorCode
}

func (c *client) configOf(topic, name string) string {
	c.t.Helper()
	return *c.describe(describeRequest(kmsg.ConfigResourceTypeTopic, topic))[name].Value
}

func set(name, value string) alteredConfig { return alteredConfig{Name: name, Value: &value} }

func TestAConfigIsSetAppendedToSubtractedFromAndDeleted(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	for _, step := range []struct {
		op          kmsg.IncrementalAlterConfigOp
		value, want string
	}{
		{kmsg.IncrementalAlterConfigOpDelete, "", "delete"}, // which was not set
		{kmsg.IncrementalAlterConfigOpAppend, "compact", "delete,compact"},
		{kmsg.IncrementalAlterConfigOpAppend, "delete", "delete,compact"},
		{kmsg.IncrementalAlterConfigOpSubtract, "delete", "compact"},
		{kmsg.IncrementalAlterConfigOpSet, "compact,delete", "compact,delete"},
		{kmsg.IncrementalAlterConfigOpDelete, "", "delete"},
	} {
		expectCode(t, b.alter(alterRequest("t", alteredConfig{Name: "cleanup.policy", Op: step.op, Value: &step.value})), nil)
		expectEqual(t, fmt.Sprint(step.op, " ", step.value), b.configOf("t", "cleanup.policy"), step.want)
	}
}

func TestAnAlteredConfigIsInForceAtOnceAndAfterARestart(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	expectCode(t, b.alter(alterRequest("t", set("max.message.bytes", "10"))), nil)
	expectCode(t, b.tryProduce(produceRequest("t", 0, batchOf("a"))).ErrorCode, kerr.MessageTooLarge)
	expectEqual(t, "value", b.restart().configOf("t", "max.message.bytes"), "10")
}

func TestABadOrTrialAlterationChangesNothing(t *testing.T) {
	b := start(t)
	b.create("t", 1, "retention.ms=1000")
	good := set("retention.ms", "5")
	trial, broker := alterRequest("t", good), alterRequest("1", set("num.partitions", "2"))
	trial.ValidateOnly, broker.Resources[0].ResourceType = true, kmsg.ConfigResourceTypeBroker
	notAList := alteredConfig{Name: "segment.ms", Op: kmsg.IncrementalAlterConfigOpAppend, Value: new("1")}
	for req, want := range map[*kmsg.IncrementalAlterConfigsRequest]error{
		trial:                             nil,
		broker:                            kerr.InvalidRequest,
		alterRequest("other", good):       kerr.UnknownTopicOrPartition,
		alterRequest("t", good, good):     kerr.InvalidRequest,
		alterRequest("t", good, notAList): kerr.InvalidConfig,
		alterRequest("t", good, set("segment.ms", "soon")):         kerr.InvalidConfig,
		alterRequest("t", good, alteredConfig{Name: "segment.ms"}): kerr.InvalidRequest,
	} {
		expectCode(t, b.alter(req), want)
	}
	expectEqual(t, "value", b.configOf("t", "retention.ms"), "1000")
}

func TestNoConfigGrowsPastWhatAnOldClientCanBeTold(t *testing.T) {
	const name = "leader.replication.throttled.replicas"
	b := start(t)
	longest := strings.Repeat("1:1,", 8191) + "2:2"
	b.create("t", 1, name+"="+longest)
	code := b.alter(alterRequest("t", set(name, longest+"2")))

	old := describeRequest(kmsg.ConfigResourceTypeTopic, "t")
	old.Version = 3
	expectEqual(t, "length", len(*b.describe(old)[name].Value), 32767)
	expectCode(t, code, kerr.InvalidConfig)
}
