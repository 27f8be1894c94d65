package differential

import (
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var configScenarios = []scenario{
	{"describe configs", describeConfigsGoodAndBad, each(kmsg.DescribeConfigs)},
	{"alter configs", alterConfigsGoodAndBad, each(kmsg.AlterConfigs)},
	{"edit configs", editConfigsGoodAndBad, each(kmsg.IncrementalAlterConfigs)},
	{name: "config values", run: configValues},
}

const (
	topicResource  = kmsg.ConfigResourceTypeTopic
	brokerResource = kmsg.ConfigResourceTypeBroker
)

func describeConfigs(kind kmsg.ConfigResourceType, name string, configs ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: configs}}}
}

func describeConfigsGoodAndBad(s *script) {
	t := s.topic("t", 1, "cleanup.policy= compact , delete", "min.cleanable.dirty.ratio=.250", "preallocate=TRUE")
	fully := func(r *kmsg.DescribeConfigsRequest) { r.IncludeSynonyms, r.IncludeDocumentation = true, true }
	s.ask("a topic", with(describeConfigs(topicResource, t.name), fully))
	s.ask("some names", describeConfigs(topicResource, t.name, "retention.ms", "no.such.config"))
	s.ask("unknown topic", describeConfigs(topicResource, s.unknownTopic().name))
	s.ask("illegal topic name", describeConfigs(topicResource, "no spaces"))
	s.ask("the internal topic", describeConfigs(topicResource, offsetsTopic, "cleanup.policy"))
	s.ask("the broker", with(describeConfigs(brokerResource, "1",
		"num.partitions", "default.replication.factor", "auto.create.topics.enable", "delete.topic.enable", "node.id",
		"log.retention.hours", "log.retention.ms", "log.cleanup.policy", "message.max.bytes", "min.insync.replicas",
		"group.min.session.timeout.ms", "group.max.session.timeout.ms", "offsets.retention.minutes",
	), fully))
	s.ask("all brokers", describeConfigs(brokerResource, ""))
	s.ask("another broker", describeConfigs(brokerResource, "2"))
	s.ask("no broker's id", describeConfigs(brokerResource, "one"))
	s.ask("loggers", describeConfigs(kmsg.ConfigResourceTypeBrokerLogger, "1", "no.such.logger"))
	s.ask("a group", describeConfigs(kmsg.ConfigResourceTypeGroupConfig, s.name("group"), "no.such.config"))
	s.ask("unknown type", describeConfigs(99, "x"))
	s.ask("nothing", &kmsg.DescribeConfigsRequest{})
}

func alterConfigs(kind kmsg.ConfigResourceType, name string, configs ...string) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, config := range configs {
		name, value := nameAndValue(config)
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

func alterConfigsGoodAndBad(s *script) {
	type request = kmsg.AlterConfigsRequest
	t := s.topic("t", 1, "segment.ms=1000000")
	alter := func(configs ...string) *request { return alterConfigs(topicResource, t.name, configs...) }
	s.ask("replace", alter("retention.ms=-1", "max.message.bytes=100"))
	s.ask("validate only", with(alter("segment.ms=5"), func(r *request) { r.ValidateOnly = true }))
	s.ask("unknown name", alter("no.such.config=1"))
	s.ask("bad value", alter("segment.ms=5", "retention.ms=soon"))
	s.ask("null value", alter("retention.ms"))
	s.ask("name twice", alter("segment.ms=5", "segment.ms=6"))
	// Kafka never answers a request of this API that names a topic twice.
	s.ask("unknown topic", alterConfigs(topicResource, s.unknownTopic().name, "segment.ms=5"))
	s.ask("illegal topic name", alterConfigs(topicResource, "no spaces", "segment.ms=5"))
	s.ask("another broker", alterConfigs(brokerResource, "2", "log.retention.ms=5"))
	s.ask("a fixed broker setting", alterConfigs(brokerResource, "1", "node.id=5"))
	s.ask("unknown type", alterConfigs(99, "x"))
	s.ask("what is set", describeConfigs(topicResource, t.name, "retention.ms", "segment.ms", "max.message.bytes"))
	s.ask("too large under the new limit", produce(t, 0, plain(keyed("a", "b", "c"))))
}

type edit = kmsg.IncrementalAlterConfigsRequestResourceConfig

func set(name, value string) edit {
	return edit{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value}
}

func editConfigs(kind kmsg.ConfigResourceType, name string, edits ...edit) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kind, ResourceName: name, Configs: edits}}}
}

func dryRun(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true }

func editConfigsGoodAndBad(s *script) {
	const remove, add, subtract = kmsg.IncrementalAlterConfigOpDelete, kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract
	t := s.topic("t", 1)
	try := func(name string, edits ...edit) {
		s.ask(name, editConfigs(topicResource, t.name, edits...))
		s.ask("after "+name, describeConfigs(topicResource, t.name, "cleanup.policy", "segment.ms", "retention.ms"))
	}
	policy := func(op kmsg.IncrementalAlterConfigOp, value string) edit {
		return edit{Name: "cleanup.policy", Op: op, Value: &value}
	}
	try("set", set("segment.ms", "1000000"))
	try("append to a default", policy(add, "compact"))
	try("append what is there", policy(add, "compact,delete"))
	try("subtract", policy(subtract, "delete"))
	try("subtract what is not there", policy(subtract, "other"))
	try("append a bad value", policy(add, "other"))
	try("subtract the last", policy(subtract, "compact"))
	try("delete", edit{Name: "cleanup.policy", Op: remove})
	try("delete what is not set", edit{Name: "cleanup.policy", Op: remove})
	try("delete an unknown name", edit{Name: "no.such.config", Op: remove})
	try("append to a number", edit{Name: "segment.ms", Op: add, Value: new("1")})
	try("one bad among good", set("segment.ms", "5"), set("retention.ms", "soon"))
	try("unknown name", set("no.such.config", "1"))
	try("null value", edit{Name: "segment.ms"})
	try("name twice", set("segment.ms", "5"), set("segment.ms", "6"))
	s.ask("unknown operation", editConfigs(topicResource, t.name, edit{Name: "segment.ms", Op: 9, Value: new("5")}))
	s.ask("validate only", with(editConfigs(topicResource, t.name, set("segment.ms", "5")), dryRun))
	try("nothing")

	s.ask("topic twice", with(editConfigs(topicResource, t.name), func(r *kmsg.IncrementalAlterConfigsRequest) { r.Resources = append(r.Resources, r.Resources...) }))
	s.ask("unknown topic", editConfigs(topicResource, s.unknownTopic().name, set("segment.ms", "5")))
	s.ask("illegal topic name", editConfigs(topicResource, "no spaces", set("segment.ms", "5")))
	s.ask("another broker", editConfigs(brokerResource, "2", set("log.retention.ms", "5")))
	s.ask("a fixed broker setting", editConfigs(brokerResource, "1", set("node.id", "5")))
	s.ask("a dynamic broker setting", with(editConfigs(brokerResource, "", set("log.retention.ms", "5")), dryRun))
	s.ask("unknown type", editConfigs(99, "x"))
}

// configValues offers the same odd values to every topic config that Kafka has,
// and compares which of them are taken.
func configValues(s *script) {
	values := []string{
		"", "x", "-3", "-2", "-1", "0", "1", " 4 ", "+5", "0.5", "1e3", "23", "1048575", "1048576", "2147483647", "2147483648",
		"9223372036854775807", "9223372036854775808", "true", "False", "*", "0:1", "compact", "Compact", "compact,compact", "zstd", "none", "LogAppendTime",
	}
	for _, name := range s.broker.topicConfigs {
		req := with(createTopics(), func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true })
		for i, value := range values {
			req.Topics = append(req.Topics, spec(s.name(strconv.Itoa(i)), 1, 1, name+"="+value))
		}
		type verdict struct {
			Name      string
			ErrorCode int16
		}
		var verdicts []verdict
		for _, t := range s.send(req).(*kmsg.CreateTopicsResponse).Topics {
			i, err := strconv.Atoi(strings.TrimPrefix(t.Topic, s.prefix))
			s.check(err)
			verdicts = append(verdicts, verdict{name + "=" + values[i], t.ErrorCode})
		}
		s.note("values", kmsg.CreateTopics, verdicts)
	}
}
