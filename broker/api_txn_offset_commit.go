package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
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
	results := h.commitReadable(r, h.authorizeOffsets(r, req.TransactionalID, req.Group), commit, func() (*kmsg.OffsetCommitResponse, error) {
		return h.stageOffsets(ctx, req, commit)
	})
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
	l, err := host.Log()
	if err != nil {
		return nil, err
	}
	// The wait for the transaction's coordinator is outside the turn, where it would
	// hold up other groups. Its answer holds unless a marker has had a turn since.
	since := l.Next()
	if err := h.transactions.verify(ctx, req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, l); err != nil {
		return nil, err
	}
	err = h.groups.do(ctx, req.Group, func(m *group.Machine, t *statelog.Turn) {
		switch {
		case t.Epoch != l.Epoch():
			verdict = kerr.CoordinatorLoadInProgress
		case l.EndedSince(req.ProducerID, since):
			verdict = errNotInTransaction(req.ProducerID)
		default:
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
