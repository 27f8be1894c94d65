package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/kafkaproc"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// The columns of kafka-transactions.
const (
	listHeader      = "TransactionalId Coordinator ProducerId TransactionState"
	describeHeader  = "CoordinatorId TransactionalId ProducerId ProducerEpoch TransactionState TransactionTimeoutMs CurrentTransactionStartTimeMs TransactionDurationMs TopicPartitions"
	producersHeader = "ProducerId ProducerEpoch LatestCoordinatorEpoch LastSequence LastTimestamp CurrentTransactionStartOffset"
	hangingHeader   = "Topic Partition ProducerId ProducerEpoch CoordinatorEpoch StartOffset LastTimestamp Duration(min)"
)

func transactionsAreListedAndDescribed(s *shell) {
	s.create("payments", 1, "retention.ms=-1", "local.retention.bytes=0")
	done, doneID := s.transact("done", 2) // and offset 2 is its marker
	s.must(done.EndTransaction(s.Context(), kgo.TryCommit))
	s.awaitStable(3)
	_, openID := s.transact("open", 3)
	s.upload("payments")

	s.match("kafka-transactions list", listHeader, fmt.Sprintf("done 1 %d CompleteCommit", doneID), fmt.Sprintf("open 1 %d Ongoing", openID))
	s.match("kafka-transactions describe --transactional-id open", describeHeader, fmt.Sprintf(`1 open %d 0 Ongoing 900000 \d{13} \d{1,6} payments-0`, openID))
	s.refused("kafka-transactions describe --transactional-id unknown", "could not be found")
	s.match("kafka-transactions describe-producers --topic payments --partition 0", producersHeader,
		fmt.Sprintf(`%d 0 \d+ 1 \d{13} None`, doneID), fmt.Sprintf(`%d 0 -1 2 \d{13} 3`, openID))
	// The open one is old enough for this search, but its coordinator knows of it.
	s.match("kafka-transactions find-hanging --topic payments --max-transaction-timeout 0", hangingHeader)
}

// No client can leave a transaction hanging. An operator could, by giving up the
// coordinator's records that were not uploaded, but the next start aborts it.
func TestAForgottenTransactionIsAbortedAndAnOpenOneCanBe(t *testing.T) {
	kafkaproc.Tool(t, "") // skips before anything is started
	s3 := peers.MinIO(t)
	b := firnproc.Start(t, firnproc.Options{Bucket: s3.NewBucket(t), Endpoint: s3.Endpoint, Env: s3.Env()})
	client := b.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	s := &shell{t, b.Options, client, kadm.NewClient(client)}
	s.create("payments", 1, "retention.ms=-1", "local.retention.bytes=0")
	s.fill("payments", 1000)
	s.transact("forgotten", 3)
	s.fill("payments", 2000)
	s.upload("payments")
	b.Kill()
	heads, err := filepath.Glob(filepath.Join(b.DataDir, "__transaction_state-*"))
	s.must(err)
	for _, head := range heads {
		s.must(os.RemoveAll(head))
	}
	b.Start()

	const find = "kafka-transactions find-hanging --broker-id 1 --max-transaction-timeout 0"
	s.awaitStable(6)
	s.match(find, hangingHeader)

	s.transact("stuck", 1)
	s.expect("kafka-transactions abort --topic payments --partition 0 --start-offset 6")
	s.awaitStable(8)
	s.transact("slow", 1)
	s.output("", "kafka-transactions forceTerminateTransaction --transactionalId slow")
	s.awaitStable(10)
	s.expect("kafka-console-consumer --topic payments --partition 0 --offset earliest --isolation-level read_committed --max-messages 2 --formatter-property print.offset=true",
		"Offset:0 value", "Offset:4 value")
}

// transact opens a transaction with so many records in the topic payments.
func (s *shell) transact(id string, records int) (producer *kgo.Client, producerID int64) {
	s.Helper()
	producer, err := kgo.NewClient(kgo.SeedBrokers(s.broker.Addr), kgo.TransactionalID(id), kgo.TransactionTimeout(15*time.Minute))
	s.must(err)
	s.Cleanup(producer.Close)
	s.must(producer.BeginTransaction())
	for range records {
		s.must(producer.ProduceSync(s.Context(), &kgo.Record{Topic: "payments", Value: []byte("value")}).FirstErr())
	}
	producerID, _, err = producer.ProducerID(s.Context())
	s.must(err)
	return producer, producerID
}

// awaitStable waits for the last stable offset of payments-0.
func (s *shell) awaitStable(want int64) {
	s.Helper()
	firnproc.Eventually(s, func() error {
		listed, err := s.admin.ListCommittedOffsets(s.Context(), "payments")
		s.must(err)
		if got := listed["payments"][0]; got.Offset != want {
			return fmt.Errorf("the last stable offset is %+v, want %d", got, want)
		}
		return nil
	})
}

// match requires a command to print a header, and a row for each pattern in any order.
func (s *shell) match(line, header string, patterns ...string) {
	s.Helper()
	got := lines(s.output("", line))
	ok := len(got) == 1+len(patterns) && got[0] == header
	for _, pattern := range patterns {
		ok = ok && slices.ContainsFunc(got, regexp.MustCompile("^"+pattern+"$").MatchString)
	}
	if !ok {
		s.Fatalf("%s printed\n%s\nwant\n%s\n%s", line, strings.Join(got, "\n"), header, strings.Join(patterns, "\n"))
	}
}
