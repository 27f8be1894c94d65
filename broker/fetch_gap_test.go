package broker

import (
	"net/http"
	"testing"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/record"
)

// startWithALastGap returns a broker whose topic t has "a" at offset 0, and
// then nothing up to its end at 3.
func startWithALastGap(t *testing.T) *testBroker {
	b := start(t)
	b.create("t", 1, "cleanup.policy=compact", "delete.retention.ms=0")
	b.produce("t", 0, batchOf("a", "b"))
	b.produce("t", 0, record.Build(record.BuildOptions{}, record.Record{Timestamp: clock.Now(), Key: []byte("b")}))
	eventually(t, "the tombstone expires", func() bool {
		eventsIn(t, send(t, http.MethodPost, b.AdminAddr(), adminapi.CompactPath("t"))())
		batches := batchesIn(t, b.dial().fetch(waiting(fetchRequest("t", 2)))[0])
		return batches[0].Count() == 0
	})
	return b
}

func TestAConsumerThatIgnoresTheLastGapIsMadeToWait(t *testing.T) {
	b := startWithALastGap(t)
	consumer, req := b.dial(), waiting(fetchRequest("t", 1))
	expectEqual(t, "where the first answer leads", batchesIn(t, consumer.fetch(req)[0])[0].NextOffset(), 3)

	// One that has dropped that answer needs it again.
	brief := fetchRequest("t", 1)
	brief.MaxWaitMillis = 1
	expectEqual(t, "where the second leads", batchesIn(t, consumer.fetch(brief)[0])[0].NextOffset(), 3)

	consumer.conn.Send(req)
	awaitLongPolls(t, 1)
	b.produce("t", 0, batchOf("c"))
	expectEqual(t, "values", valuesIn(t, consumer.fetched(req)[0]), []string{"c"})
}

func TestTheLastGapHasABodyOnlyInTheVersionOfKafkaGo(t *testing.T) {
	b := startWithALastGap(t)
	for version, codec := range map[int16]record.Codec{4: record.None, 9: record.None, 10: record.Gzip, 11: record.None} {
		result := b.dial().fetch(at(version, waiting(fetchRequest("t", 1))))[0]
		gap := batchesIn(t, result)[0]
		expectEqual(t, "offsets", []int64{gap.BaseOffset(), gap.NextOffset()}, []int64{1, 3})
		expectEqual(t, "codec", gap.Codec(), codec)
		expectEqual(t, "has a body", gap.Size() > record.HeaderSize, codec != record.None)
		expectEqual(t, "values", valuesIn(t, result), nil)
	}
}
