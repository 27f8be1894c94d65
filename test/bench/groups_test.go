package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

const (
	liveGroups, groupMembers = 1000, 5

	groupsHold = 10 * time.Second
	// recordEvery is the usual time between heartbeats.
	recordEvery = 3 * time.Second
	lookEvery   = 200 * time.Millisecond
)

// BenchmarkGroupsMemory reports the highest resident size of a broker on MinIO,
// with its default settings, while 1,000 groups of five members form and consume. Each
// member has a connection and a partition. It waits in a fetch, and commits and
// sends a heartbeat after each record. Any error or rebalance fails the run.
func BenchmarkGroupsMemory(b *testing.B) {
	s := startStore(b, s3proxy.Speed{})
	results := takeTurns(b, func() figures { return holdGroups(b, s.options(b, s.Endpoint)) })
	footprintSection.add(b, alone("Memory with 1,000 groups and 5,000 connections", peakMemory, results[0], atMost(500)))
}

func holdGroups(b *testing.B, o firnproc.Options) figures {
	broker := firnproc.Start(b, o)
	defer broker.Stop()
	broker.CreateTopic("t", groupMembers)
	producer := broker.Client(kgo.DefaultProduceTopic("t"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer producer.Close()

	var formed atomic.Int32
	done, finish := context.WithCancel(b.Context())
	defer finish()
	groups, ctx := errgroup.WithContext(done)
	for i := range liveGroups {
		groups.Go(func() error {
			if err := runGroup(ctx, broker.Addr, fmt.Sprint("group-", i), &formed); done.Err() == nil {
				return err
			}
			return nil
		})
	}

	var end, produced time.Time
	for end.IsZero() || time.Now().Before(end) {
		if time.Sleep(lookEvery); ctx.Err() != nil {
			b.Fatalf("%v (5,000 connections need a hard ulimit -n of 16384)", groups.Wait())
		}
		if end.IsZero() && formed.Load() == liveGroups {
			end = time.Now().Add(groupsHold)
		}
		if time.Since(produced) >= recordEvery {
			produced = time.Now()
			for p := range int32(groupMembers) {
				must.Pass(b, producer.ProduceSync(b.Context(), &kgo.Record{Partition: p, Value: make([]byte, 1000)}).FirstErr())
			}
		}
	}
	finish()
	must.Pass(b, groups.Wait())
	return figures{peakMemory: process(broker.Pid()).peakMiB(b)}
}

// groupMember is the least of a consumer: 5,000 real ones would not leave the
// broker a core.
type groupMember struct {
	conn   net.Conn
	joined kmsg.JoinGroupResponse
	offset int64
}

// runGroup returns only with an error, which it gets once ctx ends.
func runGroup(ctx context.Context, addr, group string, formed *atomic.Int32) error {
	members := make([]groupMember, groupMembers)
	for i := range members {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		members[i].conn = conn
	}
	if err := formGroup(members, group); err != nil {
		return err
	}
	formed.Add(1)
	for {
		if err := consumeOnce(members, group); err != nil {
			return err
		}
	}
}

func formGroup(members []groupMember, group string) error {
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}).AppendTo(nil)
	for _, want := range []error{kerr.MemberIDRequired, nil} {
		err := exchange(members, want, func(m *groupMember, _ int32) kmsg.Request {
			return &kmsg.JoinGroupRequest{
				Version: 5, Group: group, MemberID: m.joined.MemberID, SessionTimeoutMillis: 45_000, RebalanceTimeoutMillis: 300_000,
				ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription}},
			}
		}, func(m *groupMember, resp *kmsg.JoinGroupResponse) int16 { m.joined = *resp; return resp.ErrorCode })
		if err != nil {
			return err
		}
	}
	var shares []kmsg.SyncGroupRequestGroupAssignment
	for i, m := range members {
		share := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: []int32{int32(i)}}}}
		shares = append(shares, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.joined.MemberID, MemberAssignment: share.AppendTo(nil)})
	}
	return exchange(members, nil, func(m *groupMember, _ int32) kmsg.Request {
		return &kmsg.SyncGroupRequest{Version: 3, Group: group, Generation: m.joined.Generation, MemberID: m.joined.MemberID, GroupAssignment: shares}
	}, func(_ *groupMember, resp *kmsg.SyncGroupResponse) int16 { return resp.ErrorCode })
}

func consumeOnce(members []groupMember, group string) error {
	return errors.Join(
		exchange(members, nil, func(m *groupMember, partition int32) kmsg.Request {
			return &kmsg.FetchRequest{Version: 5, ReplicaID: -1, MaxWaitMillis: 10_000, MinBytes: 1, MaxBytes: 50 * mib, Topics: []kmsg.FetchRequestTopic{
				{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{{Partition: partition, FetchOffset: m.offset, PartitionMaxBytes: mib}}},
			}}
		}, func(m *groupMember, resp *kmsg.FetchResponse) int16 {
			m.offset = resp.Topics[0].Partitions[0].HighWatermark
			return resp.Topics[0].Partitions[0].ErrorCode
		}),
		exchange(members, nil, func(m *groupMember, partition int32) kmsg.Request {
			return &kmsg.OffsetCommitRequest{Version: 7, Group: group, Generation: m.joined.Generation, MemberID: m.joined.MemberID, Topics: []kmsg.OffsetCommitRequestTopic{
				{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: m.offset}}},
			}}
		}, func(_ *groupMember, resp *kmsg.OffsetCommitResponse) int16 {
			return resp.Topics[0].Partitions[0].ErrorCode
		}),
		exchange(members, nil, func(m *groupMember, _ int32) kmsg.Request {
			return &kmsg.HeartbeatRequest{Version: 3, Group: group, Generation: m.joined.Generation, MemberID: m.joined.MemberID}
		}, func(_ *groupMember, resp *kmsg.HeartbeatResponse) int16 { return resp.ErrorCode }),
	)
}

// exchange sends a request for each member, in a version without tagged fields,
// and then requires the error want of each answer.
func exchange[R kmsg.Response](members []groupMember, want error, request func(m *groupMember, partition int32) kmsg.Request, code func(*groupMember, R) int16) error {
	var req kmsg.Request
	for i := range members {
		req = request(&members[i], int32(i))
		if _, err := members[i].conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench")).AppendRequest(nil, req, 0)); err != nil {
			return err
		}
	}
	for i := range members {
		var header [8]byte // size and correlation id
		if _, err := io.ReadFull(members[i].conn, header[:]); err != nil {
			return err
		}
		body, resp := make([]byte, binary.BigEndian.Uint32(header[:])-4), req.ResponseKind()
		if _, err := io.ReadFull(members[i].conn, body); err != nil {
			return err
		}
		if err := resp.ReadFrom(body); err != nil {
			return err
		}
		if got := code(&members[i], resp.(R)); !errors.Is(kerr.ErrorForCode(got), want) {
			return fmt.Errorf("%s has the error code %d", kmsg.NameForKey(req.Key()), got)
		}
	}
	return nil
}
