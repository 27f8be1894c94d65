package group

import (
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/internal/clock"
)

const (
	// Only these versions of OffsetCommit carry a retention time.
	firstCommitWithRetention, lastCommitWithRetention = 2, 4
	// From this one on, a missing group has an error code of its own.
	firstCommitWithNotFound = 9
)

// A proposal is an offset that is sound in itself, and the place for its verdict.
type proposal struct {
	partition partition
	offset    offset
	code      *int16
}

// CommitResponse returns a response that gives each partition of req one code.
func CommitResponse(req *kmsg.OffsetCommitRequest, code int16) *kmsg.OffsetCommitResponse {
	resp := &kmsg.OffsetCommitResponse{Topics: make([]kmsg.OffsetCommitResponseTopic, len(req.Topics))}
	for i, t := range req.Topics {
		results := make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
		for j, p := range t.Partitions {
			results[j].Partition, results[j].ErrorCode = p.Partition, code
		}
		resp.Topics[i] = kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: results}
	}
	return resp
}

// Commit stores offsets for a member, or for anyone while the group has no members.
func (m *Machine) Commit(t *statelog.Turn, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	resp, proposals := m.propose(t, req, m.checkCommitter(t, req))
	if len(proposals) == 0 || !m.accept(req.Group, proposals, (*group).committed) {
		return resp
	}
	g := m.ensureGroup(req.Group)
	for _, p := range proposals {
		m.putOffset(g, p.partition, p.offset)
		overtake(g.staged[p.partition])
		t.Store(offsetKey(g.id, p.partition), offsetValue(p.offset))
	}
	m.checkOffsetsSoon(t, g)
	return resp
}

// propose checks each offset of req. A refusal applies to all whose partitions exist.
func (m *Machine) propose(t *statelog.Turn, req *kmsg.OffsetCommitRequest, refusal *kerr.Error) (resp *kmsg.OffsetCommitResponse, proposals []proposal) {
	resp = CommitResponse(req, 0)
	for i, asked := range req.Topics {
		topic, unknown := m.topic(req.Version, asked.Topic, asked.TopicID)
		for j, p := range asked.Partitions {
			result, o := &resp.Topics[i].Partitions[j].ErrorCode, newOffset(t.Now, req, p)
			switch {
			case unknown != nil:
				*result = unknown.Code
			case p.Partition < 0 || p.Partition >= topic.Partitions:
				*result = kerr.UnknownTopicOrPartition.Code
			case refusal != nil:
				*result = refusal.Code
			// Kafka counts characters, whatever the setting's name says.
			case len(o.metadata) > maxNameBytes || utf8.RuneCountInString(o.metadata) > m.config.MaxMetadataBytes:
				*result = kerr.OffsetMetadataTooLarge.Code
			default:
				o.topicID = topic.ID
				proposals = append(proposals, proposal{partition{topic.Name, p.Partition}, o, result})
			}
		}
	}
	return resp, proposals
}

// checkCommitter also counts a member's commit as a heartbeat.
func (m *Machine) checkCommitter(t *statelog.Turn, req *kmsg.OffsetCommitRequest) *kerr.Error {
	g := m.groups[req.Group]
	switch {
	case len(req.Group) > maxNameBytes:
		return kerr.InvalidGroupID
	case req.Generation < 0 && (g == nil || g.state == empty):
		return nil
	case g == nil && req.Version >= firstCommitWithNotFound:
		return kerr.GroupIDNotFound
	case g == nil:
		return kerr.IllegalGeneration
	}
	mem, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		return err
	case g.state == completing: // it has a generation, and no partitions yet
		return kerr.RebalanceInProgress
	}
	m.renew(t, g, mem)
	return nil
}

func newOffset(now int64, req *kmsg.OffsetCommitRequest, p kmsg.OffsetCommitRequestTopicPartition) offset {
	o := offset{offset: p.Offset, leaderEpoch: max(p.LeaderEpoch, -1), committed: now}
	if p.Metadata != nil {
		o.metadata = *p.Metadata
	}
	if req.Version >= firstCommitWithRetention && req.Version <= lastCommitWithRetention && req.RetentionTimeMillis >= 0 {
		o.expires = clock.Add(now, req.RetentionTimeMillis)
	}
	return o
}

// accept refuses all of the proposals unless there is room for all. replaced
// returns the offset, if any, whose room a proposal takes over.
func (m *Machine) accept(id string, proposals []proposal, replaced func(*group, partition) (offset, bool)) bool {
	if m.roomForOffsets(id, proposals, replaced) {
		return true
	}
	for _, p := range proposals {
		*p.code = kerr.InvalidCommitOffsetSize.Code
	}
	return false
}

func (m *Machine) roomForOffsets(id string, proposals []proposal, replaced func(*group, partition) (offset, bool)) bool {
	g := m.groups[id]
	if g == nil {
		if !m.roomForGroup(id) {
			return false
		}
		g = &group{id: id}
	}
	size, more := 0, 0
	for _, p := range proposals {
		n := g.offsetBytes(p.partition, p.offset)
		size += n
		if old, ok := replaced(g, p.partition); ok {
			n -= g.offsetBytes(p.partition, old)
		}
		more += max(n, 0) // what shrinks earns nothing, as it may be named many times
	}
	return m.within(id, "commit_bytes", size <= m.limits.commitBytes) && m.roomForBytes(id, more)
}
