package broker

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
)

// fetcher is a consumer with a fetch session. It names a partition only when its offset has moved.
type fetcher struct {
	*client
	next *kmsg.FetchRequest
}

// openFetcher returns the news of the full fetch too.
func (b *testBroker) openFetcher(req *kmsg.FetchRequest) (*fetcher, string) {
	b.t.Helper()
	req.SessionEpoch = 0
	f := &fetcher{b.dial(), req}
	news := f.poll()
	expectEqual(b.t, "has a session", f.next.SessionID != 0, true)
	return f, news
}

func (f *fetcher) poll() string {
	f.t.Helper()
	f.conn.Send(f.next)
	return f.news()
}

// news describes an answer as PARTITION:START-END=VALUES or PARTITION:ERROR, and prepares the next fetch.
func (f *fetcher) news() string {
	f.t.Helper()
	resp := wiretest.Answer[*kmsg.FetchResponse](f.conn, f.next)
	expectCode(f.t, resp.ErrorCode, nil)
	next := f.next
	next.SessionID, next.SessionEpoch = resp.SessionID, next.SessionEpoch+1
	next.Topics, next.ForgottenTopics, next.MaxWaitMillis = nil, nil, 0

	var words []string
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode != 0 {
				words = append(words, fmt.Sprintf("%s%d:%s", t.Topic, p.Partition, kerr.TypedErrorForCode(p.ErrorCode).Message))
				continue
			}
			word := fmt.Sprintf("%s%d:%d-%d", t.Topic, p.Partition, p.LogStartOffset, p.HighWatermark)
			if batches := batchesIn(f.t, p); batches != nil {
				word += "=" + strings.Join(valuesIn(f.t, p), ",")
				f.seek(t.Topic, p.Partition, batches[len(batches)-1].NextOffset()).TopicID = t.TopicID
			}
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

func (f *fetcher) seek(topic string, partition int32, offset int64) *kmsg.FetchRequestTopic {
	t := fetchRequest(topic, offset).Topics[0]
	t.Partitions[0].Partition = partition
	f.next.Topics = append(f.next.Topics, t)
	return &f.next.Topics[len(f.next.Topics)-1]
}

func (f *fetcher) forget(topic string, partitions ...int32) {
	f.next.ForgottenTopics = append(f.next.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: topic, Partitions: partitions})
}

func (f *fetcher) expect(want string) {
	f.t.Helper()
	expectEqual(f.t, "news", f.poll(), want)
}

func TestAnIncrementalFetchIsToldOnlyWhatHasChanged(t *testing.T) {
	b := start(t)
	b.create("t", 3)
	b.produce("t", 0, batchOf("a"))
	f, news := b.openFetcher(fetchRequest("t", 0, 0, 0))
	expectEqual(t, "the full answer", news, "t0:0-1=a t1:0-0 t2:0-0")
	f.expect("")

	b.produce("t", 2, batchOf("b"))
	f.expect("t2:0-1=b")
	f.expect("")
	b.trim("t", 1)
	f.expect("t0:1-1")
	f.seek("t", 2, 0)
	f.expect("t2:0-1=b")
}

func TestRecordsAreSentAgainUntilTheClientMovesPastThem(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	b.produce("t", 0, batchOf("a"))
	f, _ := b.openFetcher(fetchRequest("t", 0))
	f.next.Topics = nil
	f.expect("t0:0-1=a")
}

func TestPartitionsJoinAndLeaveASessionAndTheLastEndsIt(t *testing.T) {
	b := start(t)
	b.create("t", 2)
	b.create("u", 1)
	f, _ := b.openFetcher(fetchRequest("t", 0, 0))
	f.seek("u", 0, 0)
	f.forget("t", 0, 9)
	f.expect("u0:0-0")
	b.produce("t", 0, batchOf("forgotten"))
	b.produce("u", 0, batchOf("a"))
	f.expect("u0:0-1=a")

	f.forget("t", 1)
	f.forget("u", 0)
	waiting(f.next)
	f.expect("")
	expectEqual(t, "session", f.next.SessionID, 0)
}

func TestAnIncrementalLongPollIsWokenByAPartitionThatItDidNotName(t *testing.T) {
	b := start(t)
	id := b.create("t", 3)
	req := at(18, fetchRequest("", 0, 0, 0))
	req.Topics[0].TopicID = id
	f, _ := b.openFetcher(req)
	f.expect("")
	for p := range int32(3) {
		f.conn.Send(waiting(f.next))
		awaitLongPolls(t, 1)
		b.produce("t", p, batchOf("a"))
		expectEqual(t, "news", f.news(), fmt.Sprint(p, ":0-1=a"))
	}

	f.expect("")
	f.conn.Send(waiting(f.next))
	awaitLongPolls(t, 1)
	b.delete("t")
	expectMention(t, f.news(), ":UNKNOWN_TOPIC_ID")
}

func TestAFailureIsToldForAsLongAsItLastsAndSoIsItsEnd(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	f, _ := b.openFetcher(fetchRequest("t", 0))
	f.seek("t", 0, 0).Partitions[0].CurrentLeaderEpoch = b.epoch("t") + 1
	f.expect("t0:UNKNOWN_LEADER_EPOCH")
	f.expect("t0:UNKNOWN_LEADER_EPOCH")
	f.seek("t", 0, 0)
	f.expect("t0:0-0")

	b.delete("t")
	f.expect("t0:UNKNOWN_TOPIC_OR_PARTITION")
	b.create("t", 1)
	f.expect("t0:0-0")
}

func TestASessionFollowsATopicThatIsMadeAgain(t *testing.T) {
	b := start(t)
	b.create("u", 1)
	f, _ := b.openFetcher(fetchRequest("u", 0))
	f.next.MaxWaitMillis = 1 // which has it watch the first topic
	f.expect("")
	b.delete("u")
	b.create("u", 1)
	f.conn.Send(waiting(f.next))
	awaitLongPolls(t, 1)
	b.produce("u", 0, batchOf("a"))
	expectEqual(t, "news", f.news(), "u0:0-1=a")
}

func TestThePartitionsOfASessionTakeTurns(t *testing.T) {
	b := start(t)
	b.create("t", 3)
	for i := range int32(9) {
		b.produce("t", i%3, batchOf(fmt.Sprint(i)))
	}
	req := fetchRequest("t", 0, 0, 0)
	req.MaxBytes = 1
	f, news := b.openFetcher(req)
	expectEqual(t, "the full answer", news, "t0:0-3=0 t1:0-3 t2:0-3")
	for i := 1; i < 9; i++ {
		f.expect(fmt.Sprintf("t%d:0-3=%d", i%3, i))
	}
}

func TestASessionWaitsForRecordsInTheBucket(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 2)
	b.produce("t", 1, batchOf("cold"))
	f, _ := b.restartCold().openFetcher(fetchRequest("t", 0))
	f.seek("t", 1, 0)
	waiting(f.next)
	f.expect("t1:0-1=cold")
}

func TestAFetchOutOfStepWithItsSessionFailsWholeAndHarmsNothing(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	f, _ := b.openFetcher(fetchRequest("t", 0))
	refused := func(want error, edit func(*kmsg.FetchRequest)) {
		t.Helper()
		req := *f.next
		edit(&req)
		resp := ask[*kmsg.FetchResponse](b.client, &req)
		expectCode(t, resp.ErrorCode, want)
		expectEqual(t, "session and topics", []int{int(resp.SessionID), len(resp.Topics)}, []int{0, 0})
	}
	refused(kerr.FetchSessionIDNotFound, func(r *kmsg.FetchRequest) { r.SessionID ^= 1 })
	refused(kerr.InvalidFetchSessionEpoch, func(r *kmsg.FetchRequest) { r.SessionEpoch++ })
	refused(kerr.FetchSessionTopicIDError, func(r *kmsg.FetchRequest) { r.Version = 13 })
	f.expect("")

	closing := fetchRequest("t", 0)
	closing.SessionID = f.next.SessionID
	expectEqual(t, "partitions", len(b.fetch(closing)), 1)
	refused(kerr.FetchSessionIDNotFound, func(*kmsg.FetchRequest) {})
}

func TestAClientThatFindsNoRoomForASessionIsServedWithoutOne(t *testing.T) {
	b := start(t, "max.incremental.fetch.session.cache.slots=1")
	b.create("t", 1)
	b.produce("t", 0, batchOf("a"))
	first, _ := b.openFetcher(fetchRequest("t", 0))
	second := &fetcher{b.dial(), fetchRequest("t", 0)}
	second.next.SessionEpoch = 0
	second.expect("t0:0-1=a")
	expectEqual(t, "session", second.next.SessionID, 0)
	first.expect("")
}

func TestAClientWithASessionReadsEveryRecordOfManyTopics(t *testing.T) {
	const rounds = 5
	b := start(t)
	topics := []string{"a", "b", "c"}
	for _, topic := range topics {
		b.create(topic, 2)
	}
	consumer := b.kgo(kgo.ConsumeTopics(topics...), kgo.FetchMaxBytes(200))
	var want, got []string
	for round := range rounds {
		for i := range 6 {
			value := fmt.Sprint(round, i)
			b.produce(topics[i%3], int32(i%2), batchOf(value))
			want = append(want, value)
		}
		for _, r := range poll(t, consumer, 6) {
			got = append(got, string(r.Value))
		}
	}
	expectEqual(t, "values", slices.Sorted(slices.Values(got)), want)
}

// quietFetcher opens a session over partitions that stay empty.
func quietFetcher(t testing.TB, partitions, waitMillis int32) (poll func()) {
	b, _, _ := startFaulty(t)
	b.create("t", partitions)
	f, _ := b.openFetcher(fetchRequest("t", make([]int64, partitions)...))
	return func() {
		f.next.MaxWaitMillis = waitMillis
		f.expect("")
	}
}

func TestAFetchAllocatesNothingForAQuietPartition(t *testing.T) {
	few := testing.AllocsPerRun(20, quietFetcher(t, 1, 1))
	// One allocation a partition would add 499. New partitions still tidy up in the background.
	many := quietFetcher(t, 500, 1)
	eventually(t, "500 partitions cost as much as one", func() bool { return testing.AllocsPerRun(20, many) < few+10 })
}

// BenchmarkQuietSession fetches partitions that have nothing new.
func BenchmarkQuietSession(b *testing.B) {
	for _, partitions := range []int32{1, 5000} {
		b.Run(fmt.Sprint(partitions, " partitions"), func(b *testing.B) {
			poll := quietFetcher(b, partitions, 0)
			b.ReportAllocs()
			for b.Loop() {
				poll()
			}
		})
	}
}
