package copier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/test/interop/internal/stage"
)

const (
	records = 1_000_000
	kills   = 10

	// A transaction takes about 80 KiB, so each one crosses the end of a segment.
	transactionRecords = 5000
	segmentBytes       = "65536"
	// stateSegmentBytes has the coordinators' logs roll, upload and compact as they go.
	stateSegmentBytes = "8192"
)

// The copier aborts a third of its transactions, and goes back to its group's
// offset after each. So an offset that is out of step with the records shows as
// a gap or a repeat.
func TestAMillionRecordsAreCopiedExactlyOnceThroughBrokerKills(t *testing.T) {
	firn := stage.StartFirn(t, "offsets.topic.segment.bytes="+stateSegmentBytes, "transaction.state.log.segment.bytes="+stateSegmentBytes)
	firn.CreateTopic("in", 1)
	firn.CreateTopic("out", 1, "segment.bytes="+segmentBytes, "local.retention.bytes=0")
	fill(firn)

	awaitFollower := follow(t, firn)
	copier := stage.Run(t, "the copier", peers.KafkaTool(t, "org.apache.kafka.tools.TransactionalMessageCopier",
		"--broker-list", firn.Addr, "--input-topic", "in", "--input-partition", "0", "--output-topic", "out",
		"--consumer-group", "copiers", "--transactional-id", "copier", "--transaction-size", strconv.Itoa(transactionRecords), "--enable-random-aborts"))
	var straddled int
	for kill := 1; kill <= kills; kill++ {
		if awaitProgress(t, copier, kill*records/(kills+2)); t.Failed() {
			return // after a gap, the copier would wait for ever
		}
		firn.Kill()
		if m := firn.Manifests("out")[0]; m.Producers.FirstOpen(m.End) < m.End {
			straddled++
		}
		firn.Start()
	}
	copier.Wait()
	awaitFollower()

	firn.RestartOnEmptyDisk()
	firn.ExpectOnlyInBucket("out")
	var copied sequence
	firn.Scan("out", kgo.ReadCommitted(), func(r *kgo.Record) { must.Pass(t, copied.add(r)) })
	offsets, err := firn.Committed("copiers", "in")
	must.Pass(t, err)
	if held := firn.Unstable("out"); copied != records || offsets.Sum() != records || held != 0 {
		t.Errorf("the bucket has %d records of %d, the group is at %d, and an open transaction holds back %d", copied, records, offsets.Sum(), held)
	}

	extra := firn.Offsets((*kadm.Client).ListEndOffsets, "out").Sum() - records
	t.Logf("%d offsets are aborted records and markers; at %d kills of %d, the bucket had a transaction without its marker", extra, straddled, kills)
	// An abort discards what the producer has yet to send, which is most of it.
	if extra < transactionRecords || straddled == 0 {
		t.Error("that is too few to show anything")
	}
}

// fill numbers the input's records from 0.
func fill(firn *stage.Firn) {
	chunk := make([]*kgo.Record, records/20)
	for n := 0; n < records; n += len(chunk) {
		for i := range chunk {
			chunk[i] = &kgo.Record{Topic: "in", Value: strconv.AppendInt(nil, int64(n+i), 10)}
		}
		firn.Produce(chunk...)
	}
}

// A sequence counts records, each of which must hold the number of those before it.
type sequence int

func (s *sequence) add(r *kgo.Record) error {
	if string(r.Value) != strconv.Itoa(int(*s)) {
		return fmt.Errorf("offset %d has record %s, want %d", r.Offset, r.Value, *s)
	}
	*s++
	return nil
}

// follow reads the output's committed records as they come, through the kills.
func follow(t *testing.T, firn *stage.Firn) (await func()) {
	consumer := firn.Client(kgo.ConsumeTopics("out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	read := func(ctx context.Context) error {
		for seen := sequence(0); seen < records; {
			fetches := consumer.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("after %d records: %w", seen, err)
			}
			for r := range fetches.RecordsAll() {
				if err := seen.add(r); err != nil {
					return err
				}
			}
		}
		return nil
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := read(t.Context()); err != nil && t.Context().Err() == nil {
			t.Errorf("the consumer that follows: %v", err)
		}
	}()
	t.Cleanup(func() { <-done })
	return func() {
		firnproc.Eventually(t, func() error {
			select {
			case <-done:
				return nil
			default:
				return errors.New("the consumer that follows has not seen every record")
			}
		})
	}
}

// awaitProgress waits until the copier says that it has committed so many records.
func awaitProgress(t *testing.T, copier *stage.Program, want int) {
	t.Helper()
	copier.Await(func() error {
		var status struct{ TotalProcessed int }
		if printed := copier.Output(); len(printed) > 0 {
			must.Pass(t, json.Unmarshal([]byte(printed[len(printed)-1]), &status))
		}
		if status.TotalProcessed < want {
			return fmt.Errorf("%d records are copied, want %d", status.TotalProcessed, want)
		}
		return nil
	})
}
