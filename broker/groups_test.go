package broker

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/uid"
)

const oneCoordinator = "offsets.topic.num.partitions=1"

// offsetRecords reads the first partition of __consumer_offsets as any consumer would.
func (c *client) offsetRecords() (offsets []string) {
	c.t.Helper()
	req, end := waiting(fetchRequest(offsetsTopic, 0)), c.offset(offsetsTopic, latest)
	for from := &req.Topics[0].Partitions[0].FetchOffset; *from < end; {
		for _, b := range batchesIn(c.t, c.fetch(req)[0]) {
			*from = b.NextOffset()
			expectEqual(c.t, "error", b.Each(func(r record.Record) bool {
				var key kmsg.OffsetCommitKey
				var value kmsg.OffsetCommitValue
				if key.ReadFrom(r.Key) == nil && value.ReadFrom(r.Value) == nil {
					offsets = append(offsets, fmt.Sprintf("%s %s=%d", key.Group, key.Topic, value.Offset))
				} else if key.Version == 1 {
					offsets = append(offsets, fmt.Sprintf("%s %s deleted", key.Group, key.Topic))
				}
				return true
			}), nil)
		}
	}
	return offsets
}

func TestGroupsComeBackFromTheBucketAloneAfterCompaction(t *testing.T) {
	b, _, _ := startFaulty(t, noDelay, oneCoordinator, "offsets.topic.segment.bytes=1000")
	b.create("t", 1)
	member := b.form("live")
	before := b.describeGroup(6, "live")
	for offset := range int64(30) {
		b.commit("kept", "t", offset)
		b.commit("deleted", "t", offset)
	}
	expectCode(t, ask[*kmsg.DeleteGroupsResponse](b.client, &kmsg.DeleteGroupsRequest{Groups: []string{"deleted"}}).Groups[0].ErrorCode, nil)
	eventsIn(t, send(t, http.MethodPost, b.AdminAddr(), adminapi.CompactPath(offsetsTopic))())

	b = b.restartCold()
	expectEqual(t, "records", b.offsetRecords(), []string{"kept t=29", "deleted t deleted"})
	expectEqual(t, "groups", b.groupNames(&kmsg.ListGroupsRequest{}), []string{"kept", "live"})
	expectEqual(t, "offset", b.committed("kept", "t"), 29)
	expectEqual(t, "the group", b.describeGroup(6, "live"), before)
	expectCode(t, b.heartbeat(member), nil)
}

func TestWhileGroupsLoadTheirMembersCarryOnAndOthersAreToldToRetry(t *testing.T) {
	b, _, bucket := startFaulty(t, noDelay, oneCoordinator)
	b.create("t", 1)
	member := b.form("g")
	b.commit("other", "t", 7)
	gets := holdBucket(t, bucket, fakebucket.ReadAt)
	b.config.Settings["offsets.commit.timeout.ms"] = "10"
	b = b.restartCold()

	expectCode(t, b.heartbeat(member), nil)
	expectCode(t, b.tryCommit(commitRequest("other", "t", 8)), kerr.CoordinatorLoadInProgress)
	expectCode(t, b.fetchOffset(at(1, committedRequest("other", "t"))).ErrorCode, kerr.CoordinatorLoadInProgress)
	expectCode(t, ask[*kmsg.OffsetFetchResponse](b.client, committedRequest("other", "t")).Groups[0].ErrorCode, kerr.CoordinatorLoadInProgress)
	expectCode(t, b.describeGroup(5, "g").ErrorCode, kerr.CoordinatorLoadInProgress)
	expectCode(t, ask[*kmsg.ListGroupsResponse](b.client, &kmsg.ListGroupsRequest{}).ErrorCode, kerr.CoordinatorLoadInProgress)
	gets.open()
	eventually(t, "it has loaded", func() bool { return b.describeGroup(5, "g").ErrorCode == 0 })
	expectEqual(t, "offset", b.committed("other", "t"), 7)
}

func TestACommitThatTheDiskLosesIsRetriableAndNeverShown(t *testing.T) {
	b, disk, _ := startFaulty(t, noDelay, oneCoordinator)
	b.create("t", 1)
	member := b.form("live")
	b.commit("g", "t", 1)
	onLogSync(disk, func() error { return errors.New("input/output error") })
	expectCode(t, b.tryCommit(commitRequest("g", "t", 2)), kerr.CoordinatorNotAvailable)
	disk.SetFault(nil)

	expectEqual(t, "offset", b.committed("g", "t"), 1)
	expectCode(t, b.heartbeat(member), nil)
	eventually(t, "the retry succeeds", func() bool { return b.tryCommit(commitRequest("g", "t", 2)) == 0 })
	expectEqual(t, "offset after a power cut", b.powerCut().committed("g", "t"), 2)
}

func TestOffsetsGoWithTheirTopic(t *testing.T) {
	b, _, _ := startFaulty(t, oneCoordinator)
	b.create("t", 1)
	id := b.create("u", 1)
	b.commit("g", "t", 7)
	b.commit("g", "u", 8)
	b.delete("t")
	eventually(t, "the offset is deleted unasked", func() bool { return slices.Contains(b.offsetRecords(), "g t deleted") })

	// The coordinator hears nothing of this one before the power goes.
	expectEqual(t, "error", b.store.DeleteTopic(t.Context(), id), nil)
	b.create("u", 1)
	b = b.powerCut()
	expectEqual(t, "offset", b.committed("g", "u"), -1)

	byID := at(10, commitRequest("g", "", 9))
	byID.Topics[0].TopicID = id
	expectCode(t, b.tryCommit(byID), kerr.UnknownTopicID)
	fetchByID := at(10, committedRequest("g", ""))
	fetchByID.Groups[0].Topics[0].TopicID = uid.New()
	expectCode(t, b.fetchOffset(fetchByID).ErrorCode, kerr.UnknownTopicID)
}

func TestALiveGroupsOffsetsOutlastTheirRetentionInMidRebalanceToo(t *testing.T) {
	b := start(t, noDelay, oneCoordinator, "offsets.retention.check.interval.ms=1")
	b.create("t", 1)
	member := b.form("g")
	commit := at(2, commitRequest("g", "t", 7))
	commit.MemberID, commit.Generation, commit.RetentionTimeMillis = member.MemberID, member.Generation, 1
	expectCode(t, b.tryCommit(commit), nil)
	outlasts := func() {
		t.Helper()
		idle := at(2, commitRequest("idle", "t", 7))
		idle.RetentionTimeMillis = 20
		expectCode(t, b.tryCommit(idle), nil)
		eventually(t, "an idle group's offset expires", func() bool { return b.committed("idle", "t") == -1 })
		expectEqual(t, "offset", b.committed("g", "t"), 7)
	}
	outlasts()
	b.dial().conn.Send(joinRequest("g"))
	eventually(t, "the group rebalances", func() bool { return b.heartbeat(member) == kerr.RebalanceInProgress.Code })
	outlasts()
}

func TestAJoinThatWaitsHoldsUpNeitherItsConnectionsEndNorTheBrokers(t *testing.T) {
	b := start(t, noDelay)
	b.form("g")
	quitter, stayer, join := b.dial(), b.dial(), joinRequest("g")
	quitter.conn.Send(join)
	stayer.conn.Send(join)
	eventually(t, "both wait", func() bool { return len(b.describeGroup(5, "g").Members) == 3 })

	expectEqual(t, "error", quitter.conn.Conn.(*net.TCPConn).CloseWrite(), nil)
	expectCode(t, wiretest.Answer[*kmsg.JoinGroupResponse](quitter.conn, join).ErrorCode, kerr.CoordinatorNotAvailable)
	quitter.conn.ExpectClosed()

	b.stop()
	expectCode(t, wiretest.Answer[*kmsg.JoinGroupResponse](stayer.conn, join).ErrorCode, kerr.CoordinatorNotAvailable)
}

func TestASilentMemberIsDroppedAndTheMetricsSaySo(t *testing.T) {
	b := start(t, noDelay, "group.min.session.timeout.ms=1")
	b.create("t", 1)
	b.form("stays")
	b.commit("idle", "t", 1)
	join := joinRequest("silent")
	join.SessionTimeoutMillis = 1
	expectCode(t, ask[*kmsg.JoinGroupResponse](b.client, join).ErrorCode, nil)
	eventually(t, "its session ends", func() bool { return b.describeGroup(5, "silent").State == "Empty" })
	expectMention(t, get(t, b.AdminAddr(), "/metrics").body,
		`firn_groups{state="Empty"} 2`, `firn_groups{state="Stable"} 1`, "firn_group_members 1", "firn_group_offsets 1",
		"firn_group_state_bytes ", `firn_group_rebalances_total{reason="session_timeout"} 1`)
}

func TestGroupsAreListedByStateAndTypeAndFetchedTogether(t *testing.T) {
	b := start(t, noDelay)
	expectEqual(t, "groups", b.groupNames(&kmsg.ListGroupsRequest{}), nil)
	expectEqual(t, "topics before any group", b.topicNames(), nil)
	b.create("t", 1)
	b.form("live")
	fetch := &kmsg.OffsetFetchRequest{Version: 8}
	names := []string{"", "a", "b", "c"}
	for i, name := range names {
		b.commit(name, "t", int64(i))
		fetch.Groups = append(fetch.Groups, kmsg.OffsetFetchRequestGroup{Group: name})
	}

	list := func(states, types string) []string {
		return b.groupNames(&kmsg.ListGroupsRequest{Version: 5, StatesFilter: strings.Fields(states), TypesFilter: strings.Fields(types)})
	}
	expectEqual(t, "stable", list("STABLE Dead", ""), []string{"live"})
	expectEqual(t, "empty and classic", list("Empty", "Classic"), names)
	expectEqual(t, "of other types", list("", "consumer share"), nil)
	results := ask[*kmsg.OffsetFetchResponse](b.client, fetch).Groups
	for i, name := range names {
		expectEqual(t, "group", results[i].Group, name)
		expectEqual(t, "offset", results[i].Topics[0].Partitions[0].Offset, int64(i))
	}
}

func TestASmallRequestCannotAskForAHugeAnswer(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	commit := commitRequest("g", "t", 7)
	commit.Topics[0].Partitions[0].Metadata = new(strings.Repeat("m", 4096))
	expectCode(t, b.tryCommit(commit), nil)
	fetch := committedRequest("g", "t")
	fetch.Groups[0].Topics[0].Partitions = make([]int32, maxOffsetFetchBytes/4096)
	expectCode(t, ask[*kmsg.OffsetFetchResponse](b.client, fetch).Groups[0].ErrorCode, kerr.InvalidRequest)

	expectEqual(t, "answers", len(ask[*kmsg.DescribeGroupsResponse](b.client, &kmsg.DescribeGroupsRequest{Groups: []string{"g", "g"}}).Groups), 1)
	b.conn.Send(&kmsg.DescribeGroupsRequest{Groups: make([]string, maxGroups+1)})
	b.conn.ExpectClosed()
}

func TestClientsMayReadTheOffsetsTopicAndNotHarmIt(t *testing.T) {
	// None of the broker's defaults for topics may reach it.
	b := start(t, "log.cleanup.policy=delete", "message.max.bytes=1", "log.message.timestamp.before.max.ms=0", "log.cleaner.delete.retention.ms=0")
	squatter := ask[*kmsg.CreateTopicsResponse](b.client, createRequest(newTopic("__consumer.offsets", 1))).Topics[0]
	expectCode(t, squatter.ErrorCode, kerr.InvalidTopicException)
	b.create("t", 1)
	b.commit("", "t", 7)

	topics := ask[*kmsg.MetadataResponse](b.client, metadataRequest(offsetsTopic, "t")).Topics
	expectEqual(t, "internal", []bool{topics[0].IsInternal, topics[1].IsInternal}, []bool{true, false})
	expectEqual(t, "partitions", len(topics[0].Partitions), 8)
	expectCode(t, b.tryProduce(produceRequest(offsetsTopic, 0, batchOf("a"))).ErrorCode, kerr.InvalidTopicException)
	remove := &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: topics[0].TopicID}}}
	expectCode(t, ask[*kmsg.DeleteTopicsResponse](b.client, remove).Topics[0].ErrorCode, kerr.InvalidTopicException)
	for name, value := range pairs([]string{"cleanup.policy=compact,delete", "max.message.bytes=1", "delete.retention.ms=0", "message.timestamp.type=CreateTime"}) {
		expectCode(t, b.alter(alterRequest(offsetsTopic, set(name, value))), kerr.InvalidConfig)
	}
	expectCode(t, b.alter(alterRequest(offsetsTopic, set("segment.ms", "60000"))), nil)
	expectEqual(t, "records", b.offsetRecords(), []string{" t=7"})
}
