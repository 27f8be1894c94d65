package record

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func filter(t testing.TB, b Batch, offsets ...int64) Batch {
	t.Helper()
	before := bytes.Clone(b)
	out, err := b.Filter(nil, func(r Record) bool { return slices.Contains(offsets, r.Offset) })
	if err != nil || !bytes.Equal(b, before) {
		t.Fatalf("Filter failed or changed its input: %v", err)
	}
	return out
}

func pick(records []plain, offsets ...int64) []plain {
	return slices.DeleteFunc(slices.Clone(records), func(p plain) bool { return !slices.Contains(offsets, p.Offset) })
}

func TestFilterKeepsAnySubsetByteForByte(t *testing.T) {
	eachCodec(t, func(t *testing.T, codec Codec) {
		b := peerBatch(codec, sample())
		for subset := 1; subset < 15; subset++ {
			offsets := slices.DeleteFunc([]int64{0, 1, 2, 3}, func(o int64) bool { return subset>>o&1 == 0 })
			out, want := filter(t, b, offsets...), pick(sample(), offsets...)
			holds(t, out, want)
			body := must(peerDecompressor.Decompress(out[HeaderSize:], kgo.CompressionCodecType(codec)))
			if !bytes.Equal(body, peerRecords(now, want)) {
				t.Fatalf("the bytes of records %v changed", offsets)
			}
		}
	})
}

func TestAFilteredBatchKeepsItsIdentityAndEndsAtItsLastSurvivor(t *testing.T) {
	eachCodec(t, func(t *testing.T, codec Codec) {
		b := peerBatch(codec, numbered(10, 1), func(k *kmsg.RecordBatch) {
			k.FirstOffset, k.PartitionLeaderEpoch, k.ProducerID, k.ProducerEpoch, k.FirstSequence = 100, 5, 7, 3, 11
			k.Attributes |= 0x10
		})
		out := filter(t, b, 102, 104)
		got := []any{out.BaseOffset(), out.LastOffset(), out.Count(), out.FirstTimestamp(), out.MaxTimestamp(),
			out.LeaderEpoch(), out.ProducerID(), out.ProducerEpoch(), out.BaseSequence(), out.Transactional(), out.Codec()}
		want := []any{int64(100), int64(104), 2, int64(now), int64(now + 4), int32(5), int64(7), int16(3), int32(11), true, codec}
		if !slices.Equal(got, want) {
			t.Errorf("got  %v\nwant %v", got, want)
		}
	})
}

func TestFilterCopiesNothingWhenAllOrNoneSurvive(t *testing.T) {
	eachCodec(t, func(t *testing.T, codec Codec) {
		b := peerBatch(codec, sample())
		if out := filter(t, b, 0, 1, 2, 3); &out[0] != &b[0] || len(out) != len(b) {
			t.Error("an untouched batch was rewritten")
		}
		if out := filter(t, b); out != nil {
			t.Errorf("no survivors gave %d bytes", len(out))
		}
	})
}

func TestFilterKeepsTheAppendTime(t *testing.T) {
	b := admit(t, peerBatch(LZ4, sample()), Rules{MaxBytes: 1 << 20, LogAppendTime: true, Now: 42})
	want := pick(sample(), 2)
	want[0].Timestamp = 42
	holds(t, filter(t, b, 2), want)
}

func TestABatchCanBeFilteredAgainAndAgain(t *testing.T) {
	eachCodec(t, func(t *testing.T, codec Codec) {
		random := rand.New(rand.NewPCG(1, uint64(codec)))
		want := numbered(500, 200)
		for b := peerBatch(codec, want); len(want) > 0; {
			holds(t, b, want)
			var offsets []int64
			for _, r := range want {
				if random.IntN(3) > 0 {
					offsets = append(offsets, r.Offset)
				}
			}
			b, want = filter(t, b, offsets...), pick(want, offsets...)
		}
	})
}

func TestDamageInAStoredBatchIsCorruption(t *testing.T) {
	eachCodec(t, func(t *testing.T, codec Codec) {
		for _, b := range []Batch{
			peerBatch(codec, sample(), func(k *kmsg.RecordBatch) { k.Records = k.Records[:len(k.Records)-1] }),
			peerBatch(codec, sample(), func(k *kmsg.RecordBatch) { k.NumRecords++ }),
			peerBatch(codec, sample())[:HeaderSize-1],
		} {
			out, err := b.Filter(nil, func(r Record) bool { return r.Offset == 0 })
			if out != nil || !errors.Is(err, ErrCorrupt) {
				t.Errorf("Filter gave %d bytes, %v", len(out), err)
			}
			if err := b.Each(func(Record) bool { return true }); !errors.Is(err, ErrCorrupt) {
				t.Errorf("Each gave %v", err)
			}
		}
	})
}
