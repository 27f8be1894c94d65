package load

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// FranzGo sends a job with that client at its defaults.
func FranzGo(ctx context.Context, j Job) (time.Duration, error) {
	p, err := newSender(ctx, j)
	if err != nil {
		return 0, err
	}
	defer p.client.Close()
	began := time.Now()
	for i := range j.Records {
		p.send(ctx, Value(i, j.RecordBytes), time.Time{})
	}
	err = p.flush(ctx)
	return time.Since(began), err
}

// sender reuses its records, since the collector would take CPU from the broker.
type sender struct {
	client  *kgo.Client
	spare   sync.Pool
	promise func(*kgo.Record, error)

	// The client runs promises one at a time.
	acknowledged func(*kgo.Record) // may be nil
	failure      error
}

// newSender returns a producer that has its connection and its id.
func newSender(ctx context.Context, j Job, options ...kgo.Opt) (*sender, error) {
	codec := kgo.NoCompression()
	if j.Zstd {
		codec = kgo.ZstdCompression()
	}
	if j.LeaderAck {
		options = append(options, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(inFlight))
	}
	client, err := j.client(append(options, kgo.DefaultProduceTopic(j.Name), kgo.ProducerBatchCompression(codec))...)
	if err != nil {
		return nil, err
	}
	if err := client.ProduceSync(ctx, &kgo.Record{}).FirstErr(); err != nil {
		client.Close()
		return nil, err
	}
	s := &sender{client: client, spare: sync.Pool{New: func() any { return new(kgo.Record) }}}
	s.promise = func(r *kgo.Record, err error) {
		if err != nil {
			s.failure = err
		} else if s.acknowledged != nil {
			s.acknowledged(r)
		}
		s.spare.Put(r)
	}
	return s, nil
}

func (s *sender) send(ctx context.Context, value []byte, at time.Time) {
	r := s.spare.Get().(*kgo.Record)
	*r = kgo.Record{Value: value, Timestamp: at}
	s.client.Produce(ctx, r, s.promise)
}

func (s *sender) flush(ctx context.Context) error {
	if err := s.client.Flush(ctx); err != nil {
		return err
	}
	return s.failure
}

// ReplayFranzGo is a Replay with that client at its defaults.
func ReplayFranzGo(ctx context.Context, t Topic, partition int32, from, to int64) (records int, err error) {
	client, err := t.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.Name: {partition: kgo.NewOffset().At(from)}}))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	for from < to {
		fetches := client.PollFetches(ctx)
		if err := errors.Join(ctx.Err(), fetches.Err()); err != nil {
			return records, err
		}
		fetches.EachRecord(func(r *kgo.Record) { records, from = records+1, r.Offset+1 })
	}
	return records, nil
}
