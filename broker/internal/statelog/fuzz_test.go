package statelog_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/testkit/fuzzkit"
	"github.com/firnlog/firn/internal/uid"
)

const (
	start = 1_700_000_000_000
	day   = 86_400_000
)

// Bits of FuzzReplay's shape, which say how its two records are stored.
const (
	firstInTransaction = 1 << iota
	secondInTransaction
	markerCommits
	markerMissing
)

var topicID = uid.ID{1}

// FuzzReplay shows that whatever records the coordinators of groups and of
// transactions accept, they can serve from and time out. What they store
// meanwhile replays to the same state.
func FuzzReplay(f *testing.F) {
	offsetKey := (&kmsg.OffsetCommitKey{Version: 1, Group: "g", Topic: "t"}).AppendTo(nil)
	offset := kmsg.OffsetCommitValue{Version: 4, Offset: 42, Metadata: "m", CommitTimestamp: start, TopicID: topicID}
	offset.UnknownTags.Set(10_000, []byte{0, 0, 2, 0, 0, 0, 0, 0})
	groupKey := (&kmsg.GroupMetadataKey{Version: 2, Group: "g"}).AppendTo(nil)
	member := kmsg.GroupMetadataValueMember{
		MemberID: "a", SessionTimeoutMillis: 10_000, RebalanceTimeoutMillis: 60_000,
		Subscription: (&kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}).AppendTo(nil), Assignment: []byte("x"),
	}
	static := member
	static.MemberID, static.InstanceID = "b", new("i")
	stable := (&kmsg.GroupMetadataValue{
		Version: 3, ProtocolType: "consumer", Generation: 2, Protocol: new("range"), Leader: new("a"), CurrentStateTimestamp: start,
		Members: []kmsg.GroupMetadataValueMember{member, static},
	}).AppendTo(nil)
	txnKey := (&kmsg.TxnMetadataKey{TransactionalID: "x"}).AppendTo(nil)
	transaction := func(state kmsg.TransactionState) []byte {
		v := kmsg.TxnMetadataValue{
			Version: 1, ProducerID: 7, ProducerEpoch: 3, PreviousProducerID: 7, TimeoutMillis: 60_000, State: state,
			Topics: []kmsg.TxnMetadataValueTopic{{Topic: "t", Partitions: []int32{1, 0}}}, StartTimestamp: start, LastUpdateTimestamp: start,
		}
		v.UnknownTags.Set(10_000, []byte{0, 2})
		return v.AppendTo(nil)
	}
	for _, seed := range []struct {
		key1, value1, key2, value2 []byte
		shape                      uint8
	}{
		{groupKey, stable, offsetKey, offset.AppendTo(nil), 0},
		{offsetKey, offset.AppendTo(nil), groupKey, stable, firstInTransaction | markerCommits},
		{offsetKey, offset.AppendTo(nil), offsetKey, nil, firstInTransaction | markerMissing},
		{groupKey, stable, groupKey, nil, 0},
		{txnKey, transaction(kmsg.TransactionStateEmpty), txnKey, transaction(kmsg.TransactionStateOngoing), 0},
		{txnKey, nil, txnKey, transaction(kmsg.TransactionStatePrepareCommit), 0},
	} {
		log := logOf(seed.key1, seed.value1, seed.key2, seed.value2, seed.shape)
		if groupErr, txnErr := replay(newGroups(), log), replay(newTransactions(), log); groupErr != nil && txnErr != nil {
			f.Fatalf("neither coordinator takes a seed: %v; %v", groupErr, txnErr)
		}
		f.Add(seed.key1, seed.value1, seed.key2, seed.value2, seed.shape)
	}

	f.Fuzz(func(t *testing.T, key1, value1, key2, value2 []byte, shape uint8) {
		log := logOf(key1, value1, key2, value2, shape)
		// One byte can announce a member, which takes some hundred.
		fuzzkit.Within(t, 2<<20+(len(value1)+len(value2))<<10, func() {
			serveGroups(t, log)
			serveTransactions(t, log)
		})
	})
}

func TestAGroupWithOneMemberTwiceIsRefused(t *testing.T) {
	key := (&kmsg.GroupMetadataKey{Version: 2, Group: "g"}).AppendTo(nil)
	for _, twin := range []kmsg.GroupMetadataValueMember{{MemberID: "a"}, {MemberID: "b", InstanceID: new("i")}} {
		members := []kmsg.GroupMetadataValueMember{{MemberID: "a", InstanceID: new("i")}, twin}
		value := (&kmsg.GroupMetadataValue{Version: 3, Protocol: new("range"), Leader: new("a"), Members: members}).AppendTo(nil)
		if replay(newGroups(), logOf(key, nil, key, value, 0)) == nil {
			t.Errorf("%+v is accepted beside member a of instance i", twin)
		}
	}
}

func TestATransactionThatNoMarkerCouldEndIsRefused(t *testing.T) {
	key := (&kmsg.TxnMetadataKey{TransactionalID: "x"}).AppendTo(nil)
	for _, p := range []txn.Producer{{ID: -1}, {Epoch: -2}, {Epoch: math.MaxInt16}} {
		value := (&kmsg.TxnMetadataValue{Version: 1, ProducerID: p.ID, ProducerEpoch: p.Epoch, State: kmsg.TransactionStateOngoing}).AppendTo(nil)
		if replay(newTransactions(), logOf(key, nil, key, value, 0)) == nil {
			t.Errorf("an open transaction of %+v is accepted", p)
		}
	}
}

// logOf stores two records, and takes an empty value for a tombstone.
func logOf(key1, value1, key2, value2 []byte, shape uint8) []record.Batch {
	batch := func(key, value []byte, transactional bool) record.Batch {
		o := record.BuildOptions{Producer: &record.Producer{ID: 7}, Transactional: transactional}
		return record.Build(o, record.Record{Key: key, Value: append([]byte(nil), value...)})
	}
	log := []record.Batch{batch(key1, value1, shape&firstInTransaction != 0), batch(key2, value2, shape&secondInTransaction != 0)}
	if shape&(firstInTransaction|secondInTransaction) != 0 && shape&markerMissing == 0 {
		log = append(log, record.Marker{ProducerID: 7, Commit: shape&markerCommits != 0}.Batch(start))
	}
	return log
}

// replay wipes each batch after its turn, since a machine may not keep one.
func replay(m statelog.Machine, log []record.Batch) error {
	for _, b := range log {
		lent := bytes.Clone(b)
		if err := m.Replay(lent); err != nil {
			return err
		}
		clear(lent)
	}
	return nil
}

// settle runs a machine's timers for a year, and calls after behind each tick. Its
// strides grow, since a group may look for an absent member every second for weeks.
func settle(t *testing.T, m statelog.Machine, turn *statelog.Turn, after func()) {
	after()
	for stride := int64(1); m.Due() < start+365*day; stride *= 2 {
		turn.Now = max(turn.Now+stride, m.Due())
		if m.Tick(turn); m.Due() <= turn.Now {
			t.Fatalf("a tick at %d leaves work due at %d", turn.Now, m.Due())
		}
		after()
	}
}

// restart replays a log, and what a turn has added, into a new machine.
func restart(t *testing.T, m statelog.Machine, log []record.Batch, turn *statelog.Turn) {
	if err := replay(m, append(log, record.Build(record.BuildOptions{}, turn.Records...))); err != nil {
		t.Fatalf("a coordinator cannot read what it has stored: %v", err)
	}
}

func newGroups() *group.Machine {
	return group.New(group.Config{MaxSessionMs: day, MaxSize: 3, MaxMetadataBytes: 4096, RetentionMs: 7 * day, RetentionCheckMs: day})
}

func serveGroups(t *testing.T, log []record.Batch) {
	m, turn := newGroups(), &statelog.Turn{Now: start}
	if replay(m, log) != nil {
		return
	}
	topics := catalog.New()
	if err := topics.Create(&catalog.Topic{Name: "t", ID: topicID, Partitions: 2}); err != nil {
		t.Fatal(err)
	}
	m.SetCatalog(turn, topics)
	m.Start(turn)
	m.Rewind(turn, func(uid.ID, int32, int64) int64 { return 100 })
	for _, g := range m.List() {
		m.Fetch(8, kmsg.OffsetFetchRequestGroup{Group: g.Group}, true)
		described, _ := m.Describe(g.Group)
		for _, mem := range described.Members {
			// The generation is not shown, so only a wrong one may be held against a member.
			code := m.Heartbeat(turn, &kmsg.HeartbeatRequest{Group: g.Group, MemberID: mem.MemberID, InstanceID: mem.InstanceID})
			if g.Group != "" && (code == kerr.UnknownMemberID.Code || code == kerr.FencedInstanceID.Code) {
				t.Fatalf("member %q is described, and its heartbeat gets %v", mem.MemberID, kerr.ErrorForCode(code))
			}
		}
		m.Join(turn, 1, group.Client{}, &kmsg.JoinGroupRequest{
			Version: 5, Group: g.Group, InstanceID: new("i"), SessionTimeoutMillis: 10_000, RebalanceTimeoutMillis: 10_000,
			ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
		})
	}
	settle(t, m, turn, func() { m.Events() })

	again := newGroups()
	restart(t, again, log, turn)
	if got, want := again.Census(), m.Census(); got.Offsets != want.Offsets || got.Members != want.Members {
		t.Fatalf("a restart gives %+v in place of %+v", got, want)
	}
}

func newTransactions() *txn.Machine {
	return txn.New(txn.Config{MaxTimeoutMs: day, ExpiryMs: 7 * day, GraceMs: 1000})
}

func serveTransactions(t *testing.T, log []record.Batch) {
	m, turn := newTransactions(), &statelog.Turn{Now: start}
	if replay(m, log) != nil {
		return
	}
	m.Start(turn)
	settle(t, m, turn, func() {
		for _, id := range m.Decided() {
			m.Describe(id)
			// No partition would take a marker with a negative id or epoch, so the transaction could never end.
			if d, _ := m.Decision(id); d == nil || d.Marker.ProducerID < 0 || d.Marker.ProducerEpoch < 0 {
				t.Fatalf("%q is decided as %+v", id, d)
			}
			m.Complete(turn, id)
		}
	})

	again := newTransactions()
	restart(t, again, log, turn)
	if got, want := again.Census(), m.Census(); got != want {
		t.Fatalf("a restart gives %+v in place of %+v", got, want)
	}
}
