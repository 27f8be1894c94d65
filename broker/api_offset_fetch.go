package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/catalog"
)

func (h *handlers) offsetFetchAPI() wire.API { return wire.Handle(0, 10, h.offsetFetch) }

const (
	firstOffsetFetchWithError, firstOffsetFetchWithGroups = 2, 8

	// A few bytes of request can ask for the same large offsets again and again.
	// Groups are refused once the response, at offsetEntryBytes an entry and its
	// metadata, would pass maxOffsetFetchBytes.
	maxOffsetFetchBytes = 128 << 20
	offsetEntryBytes    = 64
)

func (h *handlers) offsetFetch(ctx context.Context, r *wire.Request, req *kmsg.OffsetFetchRequest) (wire.Reply, error) {
	if err := checkGroups(len(req.Groups)); err != nil {
		return wire.Reply{}, err
	}
	if req.Version < firstOffsetFetchWithGroups {
		return wire.Reply{Body: h.fetchOneGroup(ctx, r, req)}, nil
	}
	return wire.Reply{Body: &kmsg.OffsetFetchResponse{Groups: h.fetchGroups(ctx, r, req.Groups, req.RequireStable)}}, nil
}

func (h *handlers) fetchGroups(ctx context.Context, r *wire.Request, asked []kmsg.OffsetFetchRequestGroup, stable bool) []kmsg.OffsetFetchResponseGroup {
	ids, results := make([]string, len(asked)), make([]kmsg.OffsetFetchResponseGroup, len(asked))
	for i, g := range asked {
		ids[i] = g.Group
	}
	room := maxOffsetFetchBytes
	errs := h.inGroups(ctx, r, auth.Describe, ids, func(m *group.Machine, _ *statelog.Turn, i int) {
		if room >= 0 {
			results[i] = m.Fetch(r.Version, asked[i], stable)
			room -= offsetBytes(results[i])
		}
		if room < 0 {
			results[i] = kmsg.OffsetFetchResponseGroup{Group: ids[i], ErrorCode: h.code(r, kerr.InvalidRequest)}
		}
	})
	for i, err := range errs {
		if err != nil {
			results[i] = kmsg.OffsetFetchResponseGroup{Group: ids[i], ErrorCode: h.code(r, err)}
		} else if h.guard.Enforcing() {
			results[i].Topics = h.hideOffsets(r, results[i].Topics, asked[i].Topics != nil)
		}
	}
	return results
}

// hideOffsets refuses the topics that the caller may not describe, or leaves them out
// if it has not named them.
func (h *handlers) hideOffsets(r *wire.Request, topics []kmsg.OffsetFetchResponseGroupTopic, named bool) []kmsg.OffsetFetchResponseGroupTopic {
	if !named {
		return slices.DeleteFunc(topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool { return !h.may(r, auth.Describe, auth.Topic(t.Topic)) })
	}
	for _, t := range topics {
		if err := h.keyedTopicFor(r, auth.Describe, topicKey{t.Topic, t.TopicID}).err; err != nil && !errors.Is(err, catalog.ErrUnknownTopic) {
			for i, p := range t.Partitions {
				t.Partitions[i] = group.Uncommitted(p.Partition, h.code(r, err))
			}
		}
	}
	return topics
}

func offsetBytes(g kmsg.OffsetFetchResponseGroup) (n int) {
	for _, t := range g.Topics {
		n += len(t.Topic)
		for _, p := range t.Partitions {
			n += offsetEntryBytes + len(*p.Metadata)
		}
	}
	return n
}

// fetchOneGroup serves the older versions, which say the same in other types.
func (h *handlers) fetchOneGroup(ctx context.Context, r *wire.Request, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil || req.Version < firstOffsetFetchWithError { // which is also the first with null for all
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	result := h.fetchGroups(ctx, r, []kmsg.OffsetFetchRequestGroup{asked}, req.RequireStable)[0]

	resp := &kmsg.OffsetFetchResponse{ErrorCode: result.ErrorCode}
	if result.ErrorCode != 0 && req.Version < firstOffsetFetchWithError {
		for _, t := range req.Topics {
			failed := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic}
			for _, number := range t.Partitions {
				failed.Partitions = append(failed.Partitions, group.Uncommitted(number, result.ErrorCode))
			}
			result.Topics = append(result.Topics, failed)
		}
	}
	for _, t := range result.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
