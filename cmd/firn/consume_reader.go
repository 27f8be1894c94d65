package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	fetchWait           = 500 * time.Millisecond
	fetchBytes          = 32 << 20
	fetchPartitionBytes = 4 << 20
)

// A topicReader sends its own fetches. The library's consumer shows only
// records, so where compaction has removed a log's last ones it cannot tell
// the end from a slow broker.
type topicReader struct {
	*client
	name         string
	notes        io.Writer
	decompressor kgo.Decompressor

	topic   *kmsg.MetadataResponseTopic
	cursors map[int32]*cursor // of the partitions that have more to give
}

// A cursor wants the offsets from first to just before stop.
type cursor struct{ first, next, stop int64 }

// seek starts at from in one partition, or in all if that is -1.
func (r *topicReader) seek(ctx context.Context, only int32, from origin, follow bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, r.flags.timeout)
	defer cancel()
	if r.topic, err = r.client.topic(ctx, r.name, false); err != nil {
		return err
	}
	spans, err := r.spans(ctx, r.name)
	if err != nil {
		return err
	}
	if only != -1 {
		if err := checkPartition(r.name, only, len(spans)); err != nil {
			return err
		}
		spans = map[int32]span{only: spans[only]}
	}

	r.cursors = map[int32]*cursor{}
	var highest int64
	for partition, s := range spans {
		first := from.in(s)
		c := &cursor{first: first, next: min(max(first, s.start), s.end), stop: s.end}
		if follow {
			c.stop = math.MaxInt64
		}
		if c.next < c.stop {
			r.cursors[partition] = c
		}
		highest = max(highest, s.end)
	}
	if from.offset > highest {
		return fmt.Errorf("--offset %d is past the end of topic %q, which is at %d", from.offset, r.name, highest)
	}
	return nil
}

func (r *topicReader) done() bool { return len(r.cursors) == 0 }

// read returns the next records, which may be none. It rides out a restart or
// a move of a partition, for as long as the timeout allows.
func (r *topicReader) read(ctx context.Context) ([]*kgo.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, r.flags.timeout+fetchWait)
	defer cancel()
	for {
		records, err := r.fetchAll(ctx)
		switch {
		case err == nil || len(records) > 0:
			return records, nil // an error that lasts comes up again
		case errors.Is(err, errLasting):
			return nil, err
		case errors.Is(err, kerr.SaslAuthenticationFailed):
			return nil, fmt.Errorf("the broker no longer takes the password of user %q; run this again with the new one", r.flags.access.user)
		case pause(ctx) != nil:
			return nil, r.flags.gaveUp(err)
		}
		if err := r.refresh(ctx); err != nil {
			return nil, err
		}
	}
}

var errLasting = errors.New("cannot read")

// refresh looks up the leaders and the offsets again. If the broker does not
// answer, the next fetch says so.
func (r *topicReader) refresh(ctx context.Context) error {
	topic, err := r.client.topic(ctx, r.name, false)
	if errors.Is(err, errNoTopic) || err == nil && topic.TopicID != r.topic.TopicID {
		return fmt.Errorf("topic %q was deleted while it was being read", r.name)
	}
	if err == nil {
		r.topic = topic
	}
	spans, _ := r.spans(ctx, r.name)
	for partition, s := range spans {
		switch c := r.cursors[partition]; {
		case c == nil:
		case c.next > s.end:
			return fmt.Errorf("partition %d of topic %q was cut back from offset %d to %d while it was being read", partition, r.name, c.next, s.end)
		case c.next < s.start:
			fmt.Fprintf(r.notes, "Offsets %d to %d of partition %d expired before they were read.\n", c.next, s.start-1, partition)
			r.advance(partition, s.start)
		}
	}
	return nil
}

func (r *topicReader) advance(partition int32, next int64) {
	c := r.cursors[partition]
	if c.next = next; next >= c.stop {
		delete(r.cursors, partition)
	}
}

// fetchAll asks each leader once.
func (r *topicReader) fetchAll(ctx context.Context) (records []*kgo.Record, err error) {
	wanted := map[int32][]kmsg.FetchRequestTopicPartition{}
	for _, p := range r.topic.Partitions {
		if c := r.cursors[p.Partition]; c != nil {
			want := kmsg.NewFetchRequestTopicPartition()
			want.Partition, want.FetchOffset, want.PartitionMaxBytes = p.Partition, c.next, fetchPartitionBytes
			wanted[p.Leader] = append(wanted[p.Leader], want)
		}
	}
	for _, leader := range slices.Sorted(maps.Keys(wanted)) {
		req := kmsg.NewPtrFetchRequest()
		req.MinBytes, req.MaxBytes = 1, fetchBytes
		req.MaxWaitMillis = int32(fetchWait.Milliseconds()) / int32(len(wanted))
		req.Topics = []kmsg.FetchRequestTopic{{Topic: r.name, TopicID: r.topic.TopicID, Partitions: wanted[leader]}}
		resp, err := req.RequestWith(ctx, r.Broker(int(leader)))
		if err == nil {
			records, err = r.take(records, resp)
		}
		if err != nil {
			return records, err
		}
	}
	return records, nil
}

// take appends the wanted records of an answer, and moves the cursors past them.
func (r *topicReader) take(records []*kgo.Record, resp *kmsg.FetchResponse) ([]*kgo.Record, error) {
	failure := kerr.ErrorForCode(resp.ErrorCode)
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			c := r.cursors[p.Partition]
			if c == nil {
				continue
			}
			opts := kgo.ProcessFetchPartitionOpts{Topic: r.name, Partition: p.Partition, Offset: c.next}
			got, next := kgo.ProcessFetchPartition(opts, &p, r.decompressor, nil)
			for _, record := range got.Records {
				if c.first <= record.Offset && record.Offset < c.stop {
					records = append(records, record)
				}
			}
			r.advance(p.Partition, next)
			if got.Err != nil && failure == nil {
				failure = fmt.Errorf("partition %d of topic %q at offset %d: %w", p.Partition, r.name, next, r.refusal(got.Err, "", "Read", r.name))
				if !passing(got.Err) {
					failure = fmt.Errorf("%w %w", errLasting, failure)
				}
			}
		}
	}
	return records, failure
}

// passing reports whether a refresh or a wait may cure err. Kafka counts a
// corrupt batch as retriable, but stored damage stays.
func passing(err error) bool {
	return errors.Is(err, kerr.OffsetOutOfRange) || kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage)
}
