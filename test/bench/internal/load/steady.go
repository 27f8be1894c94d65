package load

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// These make 1,000 records a second.
const steadyBeat, beatRecords, steadyRecordBytes = 10 * time.Millisecond, 10, 1 << 10

// A Steady sends records to a topic's partitions in turn, whether or not the last
// have been acknowledged. Its franz-go is at its defaults.
type Steady struct {
	client  *kgo.Client
	cancel  context.CancelFunc
	sending sync.WaitGroup

	mu      sync.Mutex
	last    []time.Time // each partition's latest acknowledgement
	sentAt  []time.Time // when that record was sent
	longest time.Duration
	failure error
}

// StartSteady starts from some brokers. The Steady must be stopped.
func StartSteady(ctx context.Context, t Topic, seeds kgo.Opt) (*Steady, error) {
	client, err := kgo.NewClient(seeds, kgo.DefaultProduceTopic(t.Name), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return nil, err
	}
	sending, cancel := context.WithCancel(ctx)
	s := &Steady{client: client, cancel: cancel, last: make([]time.Time, t.Partitions), sentAt: make([]time.Time, t.Partitions)}
	s.sending.Go(func() {
		beats := time.NewTicker(steadyBeat)
		defer beats.Stop()
		for i := 0; sending.Err() == nil; <-beats.C {
			for range beatRecords {
				client.Produce(ctx, &kgo.Record{Partition: int32(i % t.Partitions), Value: Value(i, steadyRecordBytes)}, s.acknowledged)
				i++
			}
		}
	})
	return s, nil
}

func (s *Steady) acknowledged(r *kgo.Record, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.failure = cmp.Or(s.failure, err); !s.last[r.Partition].IsZero() {
		s.longest = max(s.longest, now.Sub(s.last[r.Partition]))
	}
	s.last[r.Partition], s.sentAt[r.Partition] = now, r.Timestamp
}

// Passed reports whether every partition has answered a record that was sent after a time.
func (s *Steady) Passed(t time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sent := range s.sentAt {
		if !sent.After(t) {
			return false
		}
	}
	return true
}

// Stop returns the longest that a partition went between acknowledgements. It fails if any write has.
func (s *Steady) Stop(ctx context.Context) (longestPause time.Duration, err error) {
	defer s.client.Close()
	s.cancel()
	s.sending.Wait()
	err = s.client.Flush(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.longest, cmp.Or(s.failure, err)
}
