package siege

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/firnproc"
)

const roundRecords = 100

// A Worker is a good client: it produces with compression, consumes in a group,
// commits, and asks for metadata.
type Worker struct {
	*Siege
	client *kgo.Client
	value  []byte
	sent   int
}

// NewWorker returns the one worker of a siege.
func (s *Siege) NewWorker() *Worker {
	s.t.Helper()
	const name = goodTopic
	client := s.broker.Client(kgo.DefaultProduceTopic(name), kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerLinger(0),
		kgo.ConsumerGroup(name), kgo.ConsumeTopics(name), kgo.DisableAutoCommit())
	return &Worker{Siege: s, client: client, value: noise(256 * roundRecords)}
}

// Close leaves the group.
func (w *Worker) Close() { w.client.Close() }

// Round takes 100 records of 1 KiB through the broker, and returns how long that took.
func (w *Worker) Round() time.Duration {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), firnproc.Patience)
	defer cancel()
	began := time.Now()
	records := make([]*kgo.Record, roundRecords)
	for i := range records {
		records[i] = &kgo.Record{Key: []byte(strconv.Itoa(w.sent + i)), Value: bytes.Repeat(w.value[256*i:][:256], 4)}
	}
	w.must(w.client.ProduceSync(ctx, records...).FirstErr())
	w.sent += len(records)

	for len(records) > 0 {
		fetches := w.client.PollFetches(ctx)
		w.must(fetches.Err())
		for got := range fetches.RecordsAll() {
			if len(records) == 0 || !bytes.Equal(got.Key, records[0].Key) || !bytes.Equal(got.Value, records[0].Value) {
				w.t.Fatalf("record %q at offset %d is not the next that was sent", got.Key, got.Offset)
			}
			records = records[1:]
		}
	}
	w.must(w.client.CommitUncommittedOffsets(ctx))

	described, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(goodTopic)}}}).RequestWith(ctx, w.client)
	if err == nil && (len(described.Topics) != 1 || len(described.Topics[0].Partitions) != 1) {
		err = fmt.Errorf("the topic is described as %+v", described.Topics)
	}
	w.must(err)
	return time.Since(began)
}
