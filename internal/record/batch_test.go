package record

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/format"
)

func TestBuiltBatchesAreReadByAnotherDecoder(t *testing.T) {
	var records []Record
	for _, p := range sample() {
		r := Record{Timestamp: p.Timestamp, Key: p.Key, Value: p.Value}
		for _, h := range p.Headers {
			r = r.WithHeader(h.Key, h.Value)
		}
		records = append(records, r)
	}
	eachCodec(t, func(t *testing.T, codec Codec) {
		holds(t, admit(t, Build(BuildOptions{Codec: codec}, records...), lenient()), sample())
	})

	built := Build(BuildOptions{Producer: &Producer{ID: 7, Epoch: 3, Sequence: 11}, Transactional: true}, records...)
	want := peerBatch(None, sample(), func(k *kmsg.RecordBatch) {
		k.ProducerID, k.ProducerEpoch, k.FirstSequence, k.Attributes = 7, 3, 11, 0x10
	})
	if !bytes.Equal(built, want) {
		t.Error("the two encoders differ on an uncompressed batch")
	}
}

func TestHeaderFieldsAreWhereAnotherEncoderPutsThem(t *testing.T) {
	b := peerBatch(LZ4, sample(), func(k *kmsg.RecordBatch) {
		k.ProducerID, k.ProducerEpoch, k.FirstSequence = 7, 3, 11
		k.Attributes |= 0x10
	})
	b.Place(1<<40, 9)
	got := []any{b.Verify(), b.Size(), b.BaseOffset(), b.NextOffset(), b.LeaderEpoch(), b.Count(), b.Codec(), b.FirstTimestamp(), b.MaxTimestamp(),
		b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.LastSequence(), b.Transactional(), b.Control(), b.LogAppendTime()}
	want := []any{nil, len(b), int64(1 << 40), int64(1<<40 + 4), int32(9), 4, LZ4, int64(now), int64(now + 300),
		int64(7), int16(3), int32(11), int32(14), true, false, false}
	if !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestSequencesWrapToZero(t *testing.T) {
	for first, want := range map[int32]int32{math.MaxInt32 - 3: math.MaxInt32, math.MaxInt32 - 2: 0, math.MaxInt32: 2, -1: -1} {
		b := peerBatch(None, numbered(4, 1), func(k *kmsg.RecordBatch) { k.FirstSequence = first })
		if got := b.LastSequence(); got != want {
			t.Errorf("four records from %d end at %d, want %d", first, got, want)
		}
	}
}

func TestCutSplitsWholeBatchesOnly(t *testing.T) {
	first, second := peerBatch(None, numbered(2, 1)), peerBatch(Gzip, numbered(3, 1))
	b, rest, err := Cut(slices.Concat(first, second))
	if err != nil || !bytes.Equal(b, first) || !bytes.Equal(rest, second) {
		t.Fatalf("Cut gave %d and %d bytes, %v", len(b), len(rest), err)
	}
	for n := range len(first) {
		if _, _, err := Cut(first[:n]); !errors.Is(err, format.ErrCorrupt) {
			t.Fatalf("Cut of the first %d bytes: %v", n, err)
		}
	}
}

func TestVerifyNoticesEveryFlippedBitButThePosition(t *testing.T) {
	b := peerBatch(None, numbered(2, 1))
	for bit := range 8 * len(b) {
		at := bit / 8
		b[at] ^= 1 << (bit % 8)
		position := at < lengthAt || leaderEpochAt <= at && at < magicAt
		if err := b.Verify(); errors.Is(err, ErrCorrupt) == position {
			t.Fatalf("a flip in byte %d: %v", at, err)
		}
		b[at] ^= 1 << (bit % 8)
	}
}

func TestEachStopsWhenAsked(t *testing.T) {
	seen := 0
	err := peerBatch(Zstd, numbered(5, 1)).Each(func(r Record) bool { seen++; return r.Offset < 1 })
	if err != nil || seen != 2 {
		t.Errorf("saw %d records, %v; want 2", seen, err)
	}
}

func TestAGapMovesAConsumerOn(t *testing.T) {
	for last, want := range map[int64]int64{10: 11, 99: 100, 1 << 40: 10 + 1<<31} {
		gap := Gap(10, last, 4)
		holds(t, gap, nil)
		if _, next := peerRead(t, gap); next != want || gap.LeaderEpoch() != 4 {
			t.Errorf("a gap from 10 to %d leads to %d in epoch %d, want %d in 4", last, next, gap.LeaderEpoch(), want)
		}
	}
}
