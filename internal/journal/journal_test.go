package journal_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/journal"
	"github.com/firnlog/firn/internal/uid"
)

var entries = []journal.Entry{
	{Topic: uid.ID{0: 0xaa, 15: 0xbb}, Partition: 1, Epoch: 2, FirstAppend: 3, LastAppend: 4, Batches: []byte("first")},
	{Topic: uid.ID{1}, Partition: math.MaxInt32, Epoch: math.MaxInt32, FirstAppend: -1, LastAppend: math.MaxInt64, Batches: []byte("second")},
}

func build(buffer []byte, entries ...journal.Entry) []byte {
	b := journal.NewBuilder(buffer)
	for _, e := range entries {
		b.Add(e)
	}
	return b.Finish()
}

func TestAnObjectHasTheDocumentedLayout(t *testing.T) {
	want := format.Seal("FJRN", []byte("\x00\x00\x00\x00\x00\x00\x00\x07"+"\xaa"+strings.Repeat("\x00", 14)+"\xbb"+"\x00\x00\x00\x01"+"\x00\x00\x00\x02"+
		"\x00\x00\x00\x00\x00\x00\x00\x03"+"\x00\x00\x00\x00\x00\x00\x00\x04"+"\x00\x00\x00\x05"+"first"))
	b := journal.NewBuilder(nil)
	b.Add(entries[0])
	b.SetStored(7)
	if got := b.Finish(); !bytes.Equal(got, want) || journal.Stored(got) != 7 {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEntriesComeBackWhateverTheBufferHeld(t *testing.T) {
	for _, buffer := range [][]byte{nil, bytes.Repeat([]byte{0xff}, 30), bytes.Repeat([]byte{0xff}, 1000)} {
		if got, err := journal.Decode(build(buffer, entries...)); err != nil || !reflect.DeepEqual(got, entries) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestAnEntryThatCannotBeReadLeavesNothingBehind(t *testing.T) {
	b := journal.NewBuilder(make([]byte, 1000))
	b.Add(entries[0])
	err := b.Fill(entries[1], 100, func(batches []byte) error {
		copy(batches, "half")
		return io.ErrUnexpectedEOF
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) || b.Len() != journal.HeaderBytes+len("first") {
		t.Errorf("got %v and %d bytes", err, b.Len())
	}
	if b.Add(entries[1]); !bytes.Equal(b.Finish(), build(nil, entries...)) {
		t.Error("the object differs from one that never had it")
	}
}

func TestOnlyASealIsAsSmallAsASeal(t *testing.T) {
	seal, smallest := journal.Seal(), build(nil, journal.Entry{})
	if got, err := journal.Decode(seal); len(got) > 0 || err != nil || len(seal) != journal.SealBytes || !journal.IsSeal(seal) || journal.Stored(seal) != 0 {
		t.Errorf("the seal %q decodes as %v, %v", seal, got, err)
	}
	if len(smallest) <= journal.SealBytes || journal.IsSeal(smallest[:journal.SealBytes]) {
		t.Errorf("%q passes for a seal", smallest)
	}
}

func TestAnyFlippedBitOrCutIsCorrupt(t *testing.T) {
	object := build(nil, entries...)
	wantCorrupt := func(damaged []byte) {
		t.Helper()
		if got, err := journal.Decode(damaged); got != nil || !errors.Is(err, format.ErrCorrupt) {
			t.Fatalf("%q decodes as %v, %v", damaged, got, err)
		}
	}
	for i := range object {
		flipped := bytes.Clone(object)
		flipped[i] ^= 1
		wantCorrupt(flipped)
		wantCorrupt(object[:i])
	}
	payload := format.Payload(build(nil, entries[0]))
	for size := 1; size < len(payload); size++ {
		wantCorrupt(format.Seal("FJRN", payload[:size]))
	}
}

func TestKeysSortByNumberAndNoOthersAreTakenForThem(t *testing.T) {
	var previous string
	for _, number := range []int64{0, 9, 10, math.MaxInt64} {
		name := journal.Name{Node: math.MaxInt32, Incarnation: 12, Number: number}
		key := name.Key()
		if got, ok := journal.ParseKey(key); !ok || got != name || key <= previous || !strings.HasPrefix(key, journal.StreamPrefix(name.Node, 12)) {
			t.Errorf("%s reads as %+v, %v", key, got, ok)
		}
		previous = key
	}
	const number = "00000000000000000003"
	for _, key := range []string{
		"", "journal/1/2/", "journal/1/2/3", "journal/01/2/" + number, "journal/-1/2/" + number, "journal/2147483648/2/" + number,
		"journal/1/2/09999999999999999999", "journal/1/2/" + number + ".bak", "journal/1/2/" + number + "\n", "old/journal/1/2/" + number,
	} {
		if name, ok := journal.ParseKey(key); ok {
			t.Errorf("%q reads as %+v", key, name)
		}
	}
}

// The fuzzer cannot guess a checksum, so it is given the payload.
func FuzzWhatDecodesIsWhatWouldBeBuilt(f *testing.F) {
	f.Add([]byte{})
	f.Add(format.Payload(build(nil, entries...)))
	f.Add(bytes.Repeat([]byte{0xff}, 2*journal.HeaderBytes))
	f.Fuzz(func(t *testing.T, payload []byte) {
		object := format.Seal("FJRN", payload)
		got, err := journal.Decode(object)
		if errors.Is(err, format.ErrCorrupt) || journal.IsSeal(object) {
			return
		}
		b := journal.NewBuilder(nil)
		for _, e := range got {
			b.Add(e)
		}
		if b.SetStored(journal.Stored(object)); err != nil || !bytes.Equal(b.Finish(), object) {
			t.Errorf("%q decodes as %+v, %v", object, got, err)
		}
	})
}
