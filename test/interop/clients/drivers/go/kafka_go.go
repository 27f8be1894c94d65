package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
)

type kafkaGo target

func (d kafkaGo) mechanism() sasl.Mechanism {
	if d.user == "" {
		return nil
	}
	return plain.Mechanism{Username: d.user, Password: d.password}
}

func (d kafkaGo) produce(ctx context.Context, partition int32, codec string, records []record) error {
	writer := &kafka.Writer{
		Addr:         kafka.TCP(d.broker),
		Transport:    &kafka.Transport{ClientID: d.clientID, TLS: d.tls, SASL: d.mechanism()},
		Topic:        d.topic,
		Balancer:     kafka.BalancerFunc(func(kafka.Message, ...int) int { return int(partition) }),
		RequiredAcks: kafka.RequireAll,
	}
	if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	defer writer.Close()
	var batch []kafka.Message
	for _, r := range records {
		batch = append(batch, kafka.Message{Key: r.key, Value: r.value})
	}
	return writer.WriteMessages(ctx, batch...)
}

func (d kafkaGo) read(ctx context.Context, offset int64, maxBytes int32) error {
	// A reader hides most errors: it logs them, and connects again. It gives a
	// fetch only MaxWait, in all, so on a busy machine a timeout means nothing.
	logger := kafka.LoggerFunc(func(format string, args ...any) {
		text := fmt.Sprintf(format, args...)
		if log.Print(text); !strings.HasSuffix(text, os.ErrDeadlineExceeded.Error()) {
			os.Exit(1)
		}
	})
	reader := d.reader(kafka.ReaderConfig{MaxBytes: int(maxBytes), ErrorLogger: logger})
	if err := reader.SetOffset(offset); err != nil {
		return err
	}
	return d.consume(ctx, reader, log.Fatal)
}

func (d kafkaGo) join(ctx context.Context, group string) error {
	return d.consume(ctx, d.reader(kafka.ReaderConfig{
		GroupID: group, HeartbeatInterval: heartbeatInterval, CommitInterval: commitInterval, ErrorLogger: log.Default(),
	}), log.Print)
}

func (d kafkaGo) reader(config kafka.ReaderConfig) *kafka.Reader {
	config.Brokers, config.Topic = []string{d.broker}, d.topic
	config.Dialer = &kafka.Dialer{ClientID: d.clientID, TLS: d.tls, SASLMechanism: d.mechanism()}
	config.MaxWait = 4 * maxWait // of which a quarter is left for the answer to arrive
	return kafka.NewReader(config)
}

func (kafkaGo) consume(ctx context.Context, reader *kafka.Reader, onError func(...any)) error {
	for {
		switch m, err := reader.ReadMessage(ctx); {
		case err == nil:
			show(int32(m.Partition), m.Offset, m.Key, m.Value)
		case ctx.Err() != nil:
			return reader.Close()
		default:
			onError(err)
		}
	}
}
