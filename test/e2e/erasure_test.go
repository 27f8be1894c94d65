package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/testkit/must"
)

// A plant is a secret for each codec in each place, and a bystander in each of their batches.
type plant struct {
	names      []string
	bystanders []*kgo.Record // those that are committed
	aborted    []*kgo.Record // and those that are not
}

// plant leaves partition 0 with secrets that the scanner has seen in their places.
func (s *site) plant() (p plant) {
	s.t.Helper()
	var transactions []*kgo.Client
	sow := func(place string) (bystanders []*kgo.Record) {
		for i, codec := range codecs {
			name := place + "-" + strconv.Itoa(i)
			options := []kgo.Opt{kgo.ProducerBatchCompression(codec)}
			if place == "aborted" {
				options = append(options, kgo.TransactionalID(name))
			}
			producer := s.producer(options...)
			if place == "aborted" {
				must.Pass(s.t, producer.BeginTransaction())
				transactions = append(transactions, producer)
			}
			bystander := recordOf("bystander-"+name, "bystander")
			s.send(producer, recordOf(keyOf(name), valueOf(name)), bystander)
			p.names, bystanders = append(p.names, name), append(bystanders, bystander)
		}
		return bystanders
	}
	loseDisk := func() {
		s.Stop()
		must.Pass(s.t, os.RemoveAll(s.DataDir))
		s.Start()
	}
	cold := sow("cold")
	loseDisk()
	cached := sow("cached")
	loseDisk()
	// A later reader is served from memory. The cache may take a block late, and
	// the compactor reads the bucket too, so it need not be the second.
	const reads = `firn_bucket_requests_total{operation="read"}`
	for reader, asked := 0, true; asked; reader++ {
		before := s.Metrics()[reads]
		s.read(0, cached[0].Offset, cached[len(cached)-1].Offset+1)
		if asked = s.Metrics()[reads] > before; reader == 0 && !asked || reader == 10 {
			s.t.Fatalf("reader %d has read the bucket: %v", reader, asked)
		}
	}
	p.bystanders = slices.Concat(cold, cached, sow("local"))
	p.aborted = sow("aborted")

	// Once they have aborted, compaction may take their records at any time.
	found := s.scan(secretValues)
	for i, name := range p.names {
		local := strings.HasPrefix(name, "local") || strings.HasPrefix(name, "aborted")
		if !slices.ContainsFunc(found, func(f sighting) bool {
			return f.secret == valueOf(name) && f.codec == i%len(codecs) && f.local == local
		}) {
			s.t.Fatalf("the scanner does not see %s in its codec and place: %+v", name, found)
		}
	}
	for _, producer := range transactions {
		must.Pass(s.t, producer.EndTransaction(s.t.Context(), kgo.TryAbort))
	}
	return p
}

func expectSame(t *testing.T, got, want []*kgo.Record) {
	t.Helper()
	lines := func(records []*kgo.Record) (lines []string) {
		for _, r := range records {
			lines = append(lines, fmt.Sprintf("%d %s %x", r.Offset, r.Key, digest(r)))
		}
		return lines
	}
	if !slices.Equal(lines(got), lines(want)) {
		t.Errorf("the records are %q, want %q", lines(got), lines(want))
	}
}

func TestATombstoneRemovesEveryCopyWithinTheDeadlineOnAnIdlePartition(t *testing.T) {
	const deadline = 5 * time.Second
	s := newSite(versionedMinIO(t)).open("cleanup.policy=compact", "min.cleanable.dirty.ratio=1", fmt.Sprint("max.compaction.lag.ms=", deadline.Milliseconds()))
	p := s.plant()

	var tombstones []*kgo.Record
	for _, name := range p.names {
		tombstones = append(tombstones, &kgo.Record{Key: []byte(keyOf(name))})
	}
	s.write(tombstones...)
	// The time is what is promised, so here it is not waited out by a condition.
	time.Sleep(deadline)

	s.expectGone(secretValues)
	expectSame(t, s.readAll(0), slices.Concat(p.bystanders, tombstones))
	s.expectDiscretion()
}

func TestEraseRemovesEveryCopyFromATopicThatIsNotCompacted(t *testing.T) {
	s := newSite(versionedMinIO(t)).open("cleanup.policy=delete")
	p := s.plant()
	// A key goes to another partition once there are more.
	s.Do("", "topic", "alter", people, "--partitions", "2")
	moved, neighbour := recordOf(keyOf(p.names[0]), valueOf("moved")), recordOf("bystander", "bystander")
	moved.Partition, neighbour.Partition = 1, 1
	s.write(moved, neighbour)

	args, want := []string{"erase", "--topic", people, "--wait"}, slices.Repeat([]int64{1}, len(p.names))
	want[0]++
	for _, name := range p.names {
		args = append(args, "--key", keyOf(name))
	}
	for _, args := range [][]string{append(args, "--dry-run"), args} {
		if r := s.receipt(args...); !slices.Equal(r.Matches, want) {
			t.Errorf("the receipt in state %s counts %v", r.State, r.Matches)
		}
	}

	s.expectGone("secret-")
	expectSame(t, s.readAll(0), slices.Concat(p.bystanders, p.aborted))
	expectSame(t, s.readAll(1), []*kgo.Record{neighbour})
	s.expectDiscretion()
}

func TestAnOpenTransactionDelaysAnErasureAndIsNamed(t *testing.T) {
	s := newSite(versionedMinIO(t)).open()
	producer := s.producer(kgo.TransactionalID("slow"))
	must.Pass(t, producer.BeginTransaction())
	early, late := recordOf(keyOf("ada"), valueOf("ada")), recordOf(keyOf("ada"), "bystander")
	s.send(producer, early)

	id := s.receipt("erase", "--topic", people, "--key", keyOf("ada")).ID
	s.send(producer, late)
	named := fmt.Sprintf("producer %d has a transaction open at offset 0", early.ProducerID)
	for _, restart := range []bool{true, false} {
		if blocker := s.awaitBlocker(id, "transaction"); blocker.Detail != named {
			t.Errorf("the blocker is %v", blocker)
		}
		if restart {
			s.Kill()
			s.Start()
		}
	}
	s.expectDiscretion()

	must.Pass(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	if r := s.awaitDone(id); r.State != erasure.Done || r.Matches[0] != 1 {
		t.Errorf("the receipt is %+v", r)
	}
	s.expectGone(secretValues)
	expectSame(t, s.readAll(0), []*kgo.Record{late})
}
