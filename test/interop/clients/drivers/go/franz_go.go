package main

import (
	"context"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzGo target

var franzCodecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

func (d franzGo) client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(d.broker), kgo.ClientID(d.clientID))...)
}

func (d franzGo) produce(ctx context.Context, partition int32, codec string, records []record) error {
	client, err := d.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(franzCodecs[codec]))
	if err != nil {
		return err
	}
	defer client.Close()
	var batch []*kgo.Record
	for _, r := range records {
		batch = append(batch, &kgo.Record{Topic: d.topic, Partition: partition, Key: r.key, Value: r.value})
	}
	return client.ProduceSync(ctx, batch...).FirstErr()
}

func (d franzGo) read(ctx context.Context, offset int64, maxBytes int32) error {
	return d.consume(ctx, log.Fatal,
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{d.topic: {0: kgo.NewOffset().At(offset)}}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchMaxPartitionBytes(maxBytes))
}

func (d franzGo) join(ctx context.Context, group string) error {
	return d.consume(ctx, log.Print, kgo.ConsumeTopics(d.topic), kgo.ConsumerGroup(group),
		kgo.HeartbeatInterval(heartbeatInterval), kgo.AutoCommitInterval(commitInterval))
}

func (d franzGo) consume(ctx context.Context, onError func(...any), options ...kgo.Opt) error {
	client, err := d.client(append(options, kgo.FetchMaxWait(maxWait))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		fetches.EachRecord(func(r *kgo.Record) { show(r.Partition, r.Offset, r.Key, r.Value) })
		if ctx.Err() != nil {
			return nil
		}
		fetches.EachError(func(_ string, _ int32, err error) { onError(err) })
	}
}
