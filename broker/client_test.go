package broker

import (
	"encoding/binary"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/uid"
)

// client sends raw requests on one connection.
type client struct {
	conn *wiretest.Conn
	t    testing.TB
}

func dial(t testing.TB, addr string) *client { return &client{wiretest.Dial(t, addr), t} }

// ask sends a request and returns its answer, of the type that goes with it.
func ask[R kmsg.Response](c *client, req kmsg.Request) R {
	c.t.Helper()
	return wiretest.Ask[R](c.conn, req)
}

// newTopic takes configs as NAME=VALUE.
func newTopic(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for name, value := range pairs(configs) {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return t
}

func createRequest(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 60_000, Topics: topics}
}

func (c *client) create(name string, partitions int32, configs ...string) uid.ID {
	c.t.Helper()
	result := ask[*kmsg.CreateTopicsResponse](c, createRequest(newTopic(name, partitions, configs...))).Topics[0]
	expectCode(c.t, result.ErrorCode, nil)
	return result.TopicID
}

func (c *client) delete(name string) {
	c.t.Helper()
	req := &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 60_000, TopicNames: []string{name}}
	expectCode(c.t, ask[*kmsg.DeleteTopicsResponse](c, req).Topics[0].ErrorCode, nil)
}

func metadataRequest(names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: 13}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func (c *client) topicNames() (names []string) {
	c.t.Helper()
	for _, t := range ask[*kmsg.MetadataResponse](c, metadataRequest()).Topics {
		names = append(names, *t.Topic)
	}
	return names
}

func (c *client) epoch(topic string) int32 {
	c.t.Helper()
	return ask[*kmsg.MetadataResponse](c, metadataRequest(topic)).Topics[0].Partitions[0].LeaderEpoch
}

// recordsOf returns a record for each value, keyed by it and stamped now.
func recordsOf(values ...string) (records []record.Record) {
	for _, v := range values {
		records = append(records, record.Record{Timestamp: clock.Now(), Key: []byte(v), Value: []byte(v)})
	}
	return records
}

func batchOf(values ...string) record.Batch {
	return record.Build(record.BuildOptions{}, recordsOf(values...)...)
}

// edited returns a batch with bytes of its header replaced, and a CRC to match.
func edited(b record.Batch, at int, with ...byte) record.Batch {
	copy(b[at:], with)
	binary.BigEndian.PutUint32(b[17:], format.Checksum(b[21:]))
	return b
}

func produceRequest(topic string, partition int32, batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 11, Acks: acksAll, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}}},
	}}
}

func (c *client) tryProduce(req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.ProduceResponse](c, req).Topics[0].Partitions[0]
}

func (c *client) produce(topic string, partition int32, batch []byte) (offset int64) {
	c.t.Helper()
	result := c.tryProduce(produceRequest(topic, partition, batch))
	expectCode(c.t, result.ErrorCode, nil)
	return result.BaseOffset
}

// fetchRequest reads partition i from offsets[i]. It does not wait.
func fetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
	t := kmsg.FetchRequestTopic{Topic: topic}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 1<<20
		t.Partitions = append(t.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.Topics = 12, 1, []kmsg.FetchRequestTopic{t}
	return req
}

// waiting makes a fetch wait for longer than a test does.
func waiting(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.MaxWaitMillis = int32(2 * wiretest.Patience.Milliseconds())
	return req
}

func (c *client) fetch(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	c.conn.Send(req)
	return c.fetched(req)
}

func (c *client) fetched(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	resp := wiretest.Answer[*kmsg.FetchResponse](c.conn, req)
	expectCode(c.t, resp.ErrorCode, nil)
	return resp.Topics[0].Partitions
}

// batchesIn checks and splits what was fetched from a partition.
func batchesIn(t testing.TB, p kmsg.FetchResponseTopicPartition) (batches []record.Batch) {
	t.Helper()
	expectCode(t, p.ErrorCode, nil)
	for rest := p.RecordBatches; len(rest) > 0; {
		b, after, err := record.Cut(rest)
		if err == nil {
			err = b.Verify()
		}
		if err != nil {
			t.Fatal(err)
		}
		batches, rest = append(batches, b), after
	}
	return batches
}

func valuesIn(t testing.TB, p kmsg.FetchResponseTopicPartition) (values []string) {
	t.Helper()
	for _, b := range batchesIn(t, p) {
		err := b.Each(func(r record.Record) bool { values = append(values, string(r.Value)); return true })
		expectEqual(t, "error", err, nil)
	}
	return values
}

// advance moves a fetch past what was fetched, and returns the values by partition.
func advance(t testing.TB, req *kmsg.FetchRequest, results []kmsg.FetchResponseTopicPartition) [][]string {
	t.Helper()
	values := make([][]string, len(results))
	for i, p := range results {
		for _, b := range batchesIn(t, p) {
			req.Topics[0].Partitions[i].FetchOffset = b.NextOffset()
		}
		values[i] = valuesIn(t, p)
	}
	return values
}

// readAll returns the values of partition 0.
func (c *client) readAll(topic string) (values []string) {
	c.t.Helper()
	req, end := waiting(fetchRequest(topic, 0)), c.offset(topic, latest)
	for req.Topics[0].Partitions[0].FetchOffset < end {
		values = append(values, advance(c.t, req, c.fetch(req))[0]...)
	}
	return values
}

func listOffsetsRequest(topic string, timestamp int64) *kmsg.ListOffsetsRequest {
	p := kmsg.NewListOffsetsRequestTopicPartition()
	p.Timestamp = timestamp
	req := kmsg.NewPtrListOffsetsRequest()
	req.Version, req.Topics = 10, []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}}}
	return req
}

func (c *client) listOffset(req *kmsg.ListOffsetsRequest) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.ListOffsetsResponse](c, req).Topics[0].Partitions[0]
}

// offset looks up a time or a place in partition 0.
func (c *client) offset(topic string, timestamp int64) int64 {
	c.t.Helper()
	result := c.listOffset(listOffsetsRequest(topic, timestamp))
	expectCode(c.t, result.ErrorCode, nil)
	return result.Offset
}

func epochEndRequest(topic string, epoch int32) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: anyEpoch, LeaderEpoch: epoch}}},
	}}
}

func (c *client) epochEnd(req *kmsg.OffsetForLeaderEpochRequest) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.OffsetForLeaderEpochResponse](c, req).Topics[0].Partitions[0]
}

func producerIDRequest() *kmsg.InitProducerIDRequest {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.Version = 5
	return req
}

func (c *client) producerID() int64 {
	c.t.Helper()
	resp := ask[*kmsg.InitProducerIDResponse](c, producerIDRequest())
	expectCode(c.t, resp.ErrorCode, nil)
	return resp.ProducerID
}

func describeRequest(kind kmsg.ConfigResourceType, name string, configs ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kind, ResourceName: name, ConfigNames: configs},
	}}
}

func (c *client) describe(req *kmsg.DescribeConfigsRequest) map[string]kmsg.DescribeConfigsResponseResourceConfig {
	c.t.Helper()
	result := ask[*kmsg.DescribeConfigsResponse](c, req).Resources[0]
	expectCode(c.t, result.ErrorCode, nil)
	configs := map[string]kmsg.DescribeConfigsResponseResourceConfig{}
	for _, config := range result.Configs {
		configs[config.Name] = config
	}
	return configs
}
