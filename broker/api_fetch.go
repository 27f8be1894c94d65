package broker

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/tiering"
)

// Versions before 4 cannot carry record format 2.
func (h *handlers) fetchAPI() wire.API { return wire.Handle(4, 18, h.fetch) }

const (
	firstFetchWithZstd = 10
	firstFetchByID     = 13

	readCommitted = 1

	// maxFetchWait bounds a long poll. An early answer costs a client one more request.
	maxFetchWait = time.Minute
)

// fetch answers with session 0, which tells a client to name all of its
// partitions every time.
func (h *handlers) fetch(ctx context.Context, r *wire.Request, req *kmsg.FetchRequest) (wire.Reply, error) {
	resp := kmsg.NewPtrFetchResponse()
	if incremental := req.SessionEpoch != 0 && req.SessionEpoch != -1; incremental {
		resp.ErrorCode = h.code(r, kerr.FetchSessionIDNotFound)
		return wire.Reply{Body: resp}, nil
	}

	f := &fetch{maxBytes: max(min(int(req.MaxBytes), h.settings.FetchMaxBytes), 0)}
	f.minBytes = min(int(req.MinBytes), f.maxBytes)
	resp.Topics = make([]kmsg.FetchResponseTopic, len(req.Topics))
	for i, t := range req.Topics {
		topic := h.fetchedTopic(req.Version, t)
		results := make([]kmsg.FetchResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.FetchResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: results}
		for j, p := range t.Partitions {
			results[j].Default()
			results[j].Partition = p.Partition
			f.sources = append(f.sources, h.source(req.Version, topic, p, &results[j]))
		}
	}

	turn := &stateOf(r).fetchTurn
	f.startAt(*turn)
	if !f.read() && req.MaxWaitMillis > 0 {
		r.WillWait()
		f.wait(ctx, min(time.Duration(req.MaxWaitMillis)*time.Millisecond, maxFetchWait))
	}
	*turn = f.passedOver

	reply := wire.Reply{Body: resp, Records: make([]wire.Records, len(f.sources))}
	for i := range f.sources {
		s := &f.sources[i]
		h.report(r, s, req.IsolationLevel)
		if s.records.Len() > 0 {
			reply.Records[i] = &s.records
		}
	}
	return reply, nil
}

func (h *handlers) fetchedTopic(version int16, t kmsg.FetchRequestTopic) topicRef {
	if version >= firstFetchByID {
		return h.topicByID(t.TopicID)
	}
	return h.topicByName(t.Topic)
}

// source finds a partition, and checks that the client may read it from there.
func (h *handlers) source(version int16, topic topicRef, p kmsg.FetchRequestTopicPartition, result *kmsg.FetchResponseTopicPartition) source {
	s := source{offset: p.FetchOffset, maxBytes: max(int(p.PartitionMaxBytes), 0), result: result}
	if s.log, s.err = h.log(topic, p.Partition, p.CurrentLeaderEpoch); s.err != nil {
		return s
	}
	if c := s.log.Config(); version < firstFetchWithZstd && c.Recode && c.Codec == record.Zstd {
		s.err = kerr.UnsupportedCompressionType
	} else if p.LastFetchedEpoch != anyEpoch {
		s.diverged, s.err = diverged(s.log, p, &result.DivergingEpoch)
	}
	return s
}

// diverged reports whether the client has read records that the log has since
// lost, and if so sets where the two last agree.
func diverged(l *tiering.Log, p kmsg.FetchRequestTopicPartition, at *kmsg.FetchResponseTopicPartitionDivergingEpoch) (bool, error) {
	epoch, end := l.EpochEnd(p.LastFetchedEpoch)
	switch {
	case epoch < 0 || p.FetchOffset < l.Offsets().Start:
		return false, tiering.ErrOffsetOutOfRange
	case epoch < p.LastFetchedEpoch || end < p.FetchOffset:
		at.Epoch, at.EndOffset = epoch, end
		return true, nil
	}
	return false, nil
}

// report fills in a partition's result. It follows the read, so that no record
// lies past the high watermark that is sent with it.
func (h *handlers) report(r *wire.Request, s *source, isolation int8) {
	if s.err != nil {
		s.result.ErrorCode, s.result.HighWatermark = h.code(r, s.err), -1
		return
	}
	offsets := s.log.Offsets()
	s.result.LogStartOffset, s.result.HighWatermark, s.result.LastStableOffset = offsets.Start, offsets.End, offsets.End
	if isolation == readCommitted {
		s.result.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	}
}
