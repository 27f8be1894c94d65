package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/catalog"
)

const retryPause = 100 * time.Millisecond

// topic looks a topic up. With create, the broker may make it.
func (c *client) topic(ctx context.Context, name string, create bool) (*kmsg.MetadataResponseTopic, error) {
	if err := catalog.CheckName(name); err != nil {
		return nil, err
	}
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	req.AllowAutoTopicCreation = create
	for {
		resp, err := req.RequestWith(ctx, c)
		if err != nil {
			return nil, err
		}
		if len(resp.Topics) != 1 {
			return nil, fmt.Errorf("asked about topic %q, the broker answered about %d topics", name, len(resp.Topics))
		}
		switch err := kerr.ErrorForCode(resp.Topics[0].ErrorCode); {
		case err == nil:
			return &resp.Topics[0], nil
		case errors.Is(err, kerr.UnknownTopicOrPartition) && create:
			return nil, fmt.Errorf("there is no topic %q, and the broker did not create it; run 'firn topic create %[1]s'", name)
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			return nil, unknownTopic(name)
		case isDenial(err) && create: // which needs one right more, if there is no such topic
			topic, err := c.topic(ctx, name, false)
			if errors.Is(err, errNoTopic) {
				err = fmt.Errorf("there is no topic %q, and %w", name, c.flags.access.denial("Create", name))
			}
			return topic, err
		case isDenial(err):
			return nil, c.flags.access.denial("Describe", name)
		case !kerr.IsRetriable(err):
			return nil, fmt.Errorf("topic %q: %w", name, err)
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(retryPause):
		return nil
	}
}

// configs returns every config of a topic.
func (c *client) configs(ctx context.Context, topic string) ([]kadm.Config, error) {
	all, err := c.admin.DescribeTopicConfigs(ctx, topic)
	var one kadm.ResourceConfig
	if err == nil {
		one, err = all.On(topic, nil)
	}
	if err := c.refusal(cmp.Or(err, one.Err), one.ErrMessage, "DescribeConfigs", topic); err != nil {
		return nil, fmt.Errorf("read the configs of topic %q: %w", topic, err)
	}
	return one.Configs, nil
}

// A span is the offsets of a partition, from start to just before end.
type span struct{ start, end int64 }

// spans returns the span of each partition of a topic.
func (c *client) spans(ctx context.Context, topic string) (map[int32]span, error) {
	starts, err := c.admin.ListStartOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	ends, err := c.admin.ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, starts.Error(), ends.Error()); err != nil {
		return nil, fmt.Errorf("read the offsets of topic %q: %w", topic, err)
	}
	spans := map[int32]span{}
	for partition, end := range ends[topic] {
		spans[partition] = span{starts[topic][partition].Offset, end.Offset}
	}
	return spans, nil
}

var errNoTopic = errors.New("there is no topic")

func unknownTopic(name string) error {
	return fmt.Errorf("%w %q; see 'firn topic list'", errNoTopic, name)
}

func checkPartition(topic string, partition int32, partitions int) error {
	if partition < 0 || int(partition) >= partitions {
		return fmt.Errorf("topic %q has no partition %d; it has %s, numbered from 0", topic, partition, count(partitions, "partition"))
	}
	return nil
}
