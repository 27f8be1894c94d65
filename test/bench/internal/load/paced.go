package load

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// tick is how often a paced producer sends. It is what a record's timestamp can tell.
const tick = time.Millisecond

// Latencies hold each record's time from when it was due to be sent. So a
// broker that holds the producer up is charged for the records that queue.
type Latencies struct {
	Produce  []time.Duration // until it was acknowledged
	EndToEnd []time.Duration // until a consumer had it
}

// Paced sends a job at a fixed rate with franz-go, which does not linger, while
// another client consumes it. The topic must be empty.
func Paced(ctx context.Context, j Job, bytesPerSecond int) (Latencies, error) {
	l := Latencies{make([]time.Duration, 0, j.Records), make([]time.Duration, 0, j.Records)}
	consumer, err := j.client(kgo.ConsumeTopics(j.Name))
	if err != nil {
		return l, err
	}
	defer consumer.Close()
	producer, err := newSender(ctx, j, kgo.ProducerLinger(0))
	if err != nil {
		return l, err
	}
	defer producer.client.Close()
	producer.acknowledged = func(r *kgo.Record) { l.Produce = append(l.Produce, time.Since(r.Timestamp)) }
	if err := consumer.PollFetches(ctx).Err(); err != nil { // the record with which the producer connected
		return l, err
	}

	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		for len(l.EndToEnd) < j.Records {
			fetches, now := consumer.PollFetches(ctx), time.Now()
			if err := errors.Join(ctx.Err(), fetches.Err()); err != nil {
				return err
			}
			fetches.EachRecord(func(r *kgo.Record) { l.EndToEnd = append(l.EndToEnd, now.Sub(r.Timestamp)) })
		}
		return nil
	})
	both.Go(func() error {
		began := time.Now().Truncate(tick).Add(tick)
		for i := 0; i < j.Records && ctx.Err() == nil; i++ {
			due := began.Add(time.Duration(float64(i*j.RecordBytes) / float64(bytesPerSecond) * float64(time.Second)).Truncate(tick))
			time.Sleep(time.Until(due))
			producer.send(ctx, Value(i, j.RecordBytes), due)
		}
		return producer.flush(ctx)
	})
	err = both.Wait()
	return l, err
}
