package broker

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/catalog"
)

func (h *handlers) describeTopicPartitionsAPI() wire.API {
	return wire.Handle(0, 0, h.describeTopicPartitions)
}

// maxPagePartitions bounds the partitions of one answer, as Kafka does by default.
const maxPagePartitions = 2000

// describeTopicPartitions is Metadata in pages, by topic name and then partition.
func (h *handlers) describeTopicPartitions(_ context.Context, r *wire.Request, req *kmsg.DescribeTopicPartitionsRequest) (wire.Reply, error) {
	if err := checkResources(len(req.Topics) - len(h.store.Catalog().All())); err != nil {
		return wire.Reply{}, err
	}
	resp := kmsg.NewPtrDescribeTopicPartitionsResponse()
	names, cursor := h.pagedNames(r, req), kmsg.DescribeTopicPartitionsRequestCursor{}
	if req.Cursor != nil {
		cursor = *req.Cursor
		if cursor.Partition < 0 || len(req.Topics) > 0 && !slices.Contains(names, cursor.Topic) {
			for _, t := range req.Topics {
				resp.Topics = append(resp.Topics, h.failedPage(r, t.Topic, kerr.InvalidRequest))
			}
			return wire.Reply{Body: resp}, nil
		}
	}

	room := min(max(req.ResponsePartitionLimit, 1), maxPagePartitions)
	first, _ := slices.BinarySearch(names, cursor.Topic)
	// A refusal takes no room, so a page has all that are yet to come.
	var allowed []string
	for _, name := range names[first:] {
		if err := h.authorize(r, auth.Describe, auth.Topic(name)); err != nil {
			resp.Topics = append(resp.Topics, h.failedPage(r, name, err))
		} else {
			allowed = append(allowed, name)
		}
	}
	for _, name := range allowed {
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		topic, operations := h.topicByName(name), h.operations(r, auth.Topic(name))
		if topic.err != nil {
			if err := catalog.CheckName(name); err != nil {
				topic.err = err
			}
			failed := h.failedPage(r, name, topic.err)
			failed.AuthorizedOperations = operations // they go by name, so a missing topic has them too
			resp.Topics = append(resp.Topics, failed)
			continue
		}
		var from int32
		if name == cursor.Topic {
			from = min(cursor.Partition, topic.Partitions)
		}
		below := min(from+room, topic.Partitions)
		resp.Topics, room = append(resp.Topics, pageOf(h.describeTopic(h.view(r), topic.Topic), operations, from, below)), room-(below-from)
		if below < topic.Partitions {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: below}
			break
		}
	}
	return wire.Reply{Body: resp}, nil
}

// pagedNames returns the topics of req in order, or all topics if it names none.
func (h *handlers) pagedNames(r *wire.Request, req *kmsg.DescribeTopicPartitionsRequest) (names []string) {
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	if len(names) == 0 {
		for _, t := range h.store.Catalog().All() {
			if h.may(r, auth.Describe, auth.Topic(t.Name)) {
				names = append(names, t.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func pageOf(t kmsg.MetadataResponseTopic, operations, from, below int32) kmsg.DescribeTopicPartitionsResponseTopic {
	page := kmsg.DescribeTopicPartitionsResponseTopic{Topic: t.Topic, TopicID: t.TopicID, IsInternal: t.IsInternal, AuthorizedOperations: operations}
	for _, p := range t.Partitions[from:below] {
		page.Partitions = append(page.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: p.Partition, LeaderID: p.Leader, LeaderEpoch: p.LeaderEpoch,
			Replicas: p.Replicas, ISR: p.ISR, OfflineReplicas: p.OfflineReplicas,
			EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{}, // null would mean unknown
		})
	}
	return page
}

func (h *handlers) failedPage(r *wire.Request, name string, err error) kmsg.DescribeTopicPartitionsResponseTopic {
	page := kmsg.NewDescribeTopicPartitionsResponseTopic()
	page.Topic, page.ErrorCode = &name, h.code(r, err)
	return page
}
