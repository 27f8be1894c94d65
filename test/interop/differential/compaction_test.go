package differential

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var seed = flag.Uint64("seed", 1, "the seed of the records that are compacted")

var compactionScenarios = []scenario{
	{name: "compaction", run: compactionKeepsTombstones},
	{name: "tombstones expire", run: compactionDropsTombstones},
}

const (
	churnBatches = 120
	churnKeys    = 500
)

// eagerly has Kafka compact whatever it can, and Firn read its result from the bucket.
var eagerly = []string{"cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "internal.segment.bytes=16384", "local.retention.bytes=1"}

func compactionKeepsTombstones(s *script) {
	t := s.topic("t", 1, eagerly...)
	s.churn(t)
	survivors := s.compact(t, 1, superseded)
	s.note("survivors", kmsg.Fetch, struct{ Records []record }{survivors})
	s.ask("earliest", listOffsets(t, earliest, 0))
	s.ask("latest", listOffsets(t, latest, 0))
	for _, time := range []int64{0, past + 500, past + 990} {
		s.ask(fmt.Sprint("time ", time), listOffsets(t, time, 0))
	}
}

func compactionDropsTombstones(s *script) {
	t := s.topic("t", 1, append(eagerly, "delete.retention.ms=0")...)
	s.churn(t)
	s.compact(t, 1, superseded)
	// Kafka drops a tombstone in its second pass.
	survivors := s.compact(t, 2, func(records []record) error {
		for _, r := range records {
			if r.Value == nil {
				return fmt.Errorf("the tombstone at %d is still there", r.Offset)
			}
		}
		return nil
	})
	s.note("survivors", kmsg.Fetch, struct{ Records []record }{survivors})
}

// churn overwrites and deletes keys, in every codec, with times out of order.
func (s *script) churn(t topic) {
	random := rand.New(rand.NewPCG(*seed, 0))
	for range churnBatches {
		records := make([]record, 1+random.IntN(60))
		for i := range records {
			r := &records[i]
			r.Timestamp = past + random.Int64N(1000)
			r.Key = []byte(strconv.FormatInt(random.Int64N(1+random.Int64N(churnKeys)), 36))[random.IntN(20)/19:] // some are empty
			r.Headers = []kmsg.Header{{Key: "n", Value: fmt.Append(nil, random.Uint32())}, {Key: "null"}}[:random.IntN(3)]
			switch random.IntN(10) {
			case 0: // a tombstone
			case 1:
				r.Value = []byte{}
			default:
				r.Value = fmt.Appendf(nil, "%x", random.Uint64())
			}
		}
		s.must(produce(t, 0, seal(newBatch(kgo.CompressionCodecType(random.IntN(len(codecs))), records))))
	}
}

// compact returns a topic's records, once unfinished finds no fault with them.
func (s *script) compact(t topic, pass int64, unfinished func([]record) error) (records []record) {
	// Kafka leaves its open segment alone. A record that is a month later closes it.
	s.must(produce(t, 0, plain([]record{{Timestamp: past + pass*30*day, Key: fmt.Append(nil, "pass ", pass), Value: []byte{}}})))
	s.broker.compact(s.t, t.name)
	s.until(func() error {
		records = s.readAll(t)
		return unfinished(records)
	})
	if len(records) < churnKeys/2 {
		s.t.Fatalf("%s: only %d records are left", s.broker.addr, len(records))
	}
	return records
}

func superseded(records []record) error {
	seen := map[string]int64{}
	for _, r := range records {
		if offset, ok := seen[string(r.Key)]; ok {
			return fmt.Errorf("the record at %d is still there, and %d supersedes it", offset, r.Offset)
		}
		seen[string(r.Key)] = r.Offset
	}
	return nil
}

func (s *script) readAll(t topic) (records []record) {
	for offset, end := int64(0), int64(1); offset < end; {
		s.until(func() error {
			req := with(fetch(t, from(0, offset)), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 1000 })
			p := s.must(req).(*kmsg.FetchResponse).Topics[0].Partitions[0]
			before := offset
			for _, b := range s.unpack(p.RecordBatches).Batches {
				for _, r := range b.Records {
					if r.Offset >= offset {
						records = append(records, r)
					}
				}
				offset = max(offset, b.LastOffset+1)
			}
			if end = p.HighWatermark; offset == before {
				return fmt.Errorf("a fetch at %d makes no progress", offset)
			}
			return nil
		})
	}
	return records
}
