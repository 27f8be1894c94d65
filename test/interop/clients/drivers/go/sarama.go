package main

import (
	"context"
	"log"
	"time"

	"github.com/IBM/sarama"
)

type ibmSarama target

func (d ibmSarama) config() *sarama.Config {
	config := sarama.NewConfig()
	config.ClientID = d.clientID
	if d.user != "" {
		config.Net.TLS.Enable, config.Net.TLS.Config = true, d.tls
		config.Net.SASL.Enable, config.Net.SASL.User, config.Net.SASL.Password = true, d.user, d.password
		// No other client still sends bare tokens, as this handshake has it do.
		config.Net.SASL.Version, config.ApiVersionsRequest = sarama.SASLHandshakeV0, false
	}
	return config
}

func (d ibmSarama) produce(_ context.Context, partition int32, codec string, records []record) error {
	config := d.config()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer([]string{d.broker}, config)
	if err != nil {
		return err
	}
	defer producer.Close()
	var batch []*sarama.ProducerMessage
	for _, r := range records {
		batch = append(batch, &sarama.ProducerMessage{Topic: d.topic, Partition: partition, Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value)})
	}
	return producer.SendMessages(batch)
}

func (d ibmSarama) read(ctx context.Context, offset int64, maxBytes int32) error {
	config := d.config()
	config.Consumer.Return.Errors = true
	config.Consumer.Fetch.Default = maxBytes
	consumer, err := sarama.NewConsumer([]string{d.broker}, config)
	if err != nil {
		return err
	}
	defer consumer.Close()
	source, err := consumer.ConsumePartition(d.topic, 0, offset)
	if err != nil {
		return err
	}
	for {
		select {
		case m := <-source.Messages():
			show(m.Partition, m.Offset, m.Key, m.Value)
		case err := <-source.Errors():
			return err
		case <-ctx.Done():
			return source.Close()
		}
	}
}

func (d ibmSarama) join(ctx context.Context, group string) error {
	config := d.config()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = commitInterval
	config.Consumer.Group.Heartbeat.Interval = heartbeatInterval
	member, err := sarama.NewConsumerGroup([]string{d.broker}, group, config)
	if err != nil {
		return err
	}
	// Consume returns at each rebalance, and when the broker is lost.
	for ctx.Err() == nil {
		if err := member.Consume(ctx, []string{d.topic}, printer{}); err != nil {
			log.Print(err)
			time.Sleep(config.Metadata.Retry.Backoff)
		}
	}
	return member.Close()
}

type printer struct{}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		show(m.Partition, m.Offset, m.Key, m.Value)
		session.MarkMessage(m, "")
	}
	return nil
}
