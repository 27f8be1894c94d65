package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/broker/internal/wire"
)

// Version 5 would promise the newer transaction protocol.
func (h *handlers) txnOffsetCommitAPI() wire.API { return wire.Handle(0, 4, h.txnOffsetCommit) }

func (h *handlers) txnOffsetCommit(ctx context.Context, r *wire.Request, req *kmsg.TxnOffsetCommitRequest) (wire.Reply, error) {
	commit := plainCommit(req)
	results, err := h.stageOffsets(ctx, req, commit)
	if err != nil {
		results = group.CommitResponse(commit, h.code(r, err))
	}
	resp := &kmsg.TxnOffsetCommitResponse{}
	for _, t := range results.Topics {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			r.Failed(p.ErrorCode)
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return wire.Reply{Body: resp}, nil
}

func (h *handlers) stageOffsets(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, commit *kmsg.OffsetCommitRequest) (results *kmsg.OffsetCommitResponse, verdict error) {
	host, err := h.groups.Host(ctx, req.Group)
	if err != nil {
		return nil, err
	}
	verify := func(ctx context.Context) error {
		producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
		return h.transactions.verify(ctx, req.TransactionalID, producer, txn.Partition{Topic: offsetsTopic, Number: host.Partition()})
	}
	// The first check does any waiting for the transaction's coordinator, which
	// inside the turn would hold up other groups. The second is the one that
	// counts: the marker needs a turn too, so it cannot come before the offsets.
	if err := verify(ctx); err != nil {
		return nil, err
	}
	impatient, cancel := context.WithCancel(ctx)
	cancel()
	err = h.groups.do(ctx, req.Group, func(m *group.Machine, t *statelog.Turn) {
		if verdict = verify(impatient); verdict == nil {
			results = m.Stage(t, commit, req.ProducerID, req.ProducerEpoch)
		}
	})
	return results, cmp.Or(err, verdict)
}

// plainCommit returns what req has in common with an OffsetCommit.
func plainCommit(req *kmsg.TxnOffsetCommitRequest) *kmsg.OffsetCommitRequest {
	commit := &kmsg.OffsetCommitRequest{Group: req.Group, Generation: req.Generation, MemberID: req.MemberID, InstanceID: req.InstanceID}
	for _, t := range req.Topics {
		topic := kmsg.OffsetCommitRequestTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata,
			})
		}
		commit.Topics = append(commit.Topics, topic)
	}
	return commit
}
