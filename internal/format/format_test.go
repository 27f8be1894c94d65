package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
)

func TestTheChecksumIsCRC32C(t *testing.T) {
	const check = 0xe3069283 // the algorithm's published check value
	whole, pieces := Checksum([]byte("123456789")), ExtendChecksum(Checksum([]byte("1234")), []byte("56789"))
	if whole != check || pieces != check {
		t.Errorf("got %08x whole and %08x in pieces", whole, pieces)
	}
}

func TestAFrameIsMagicVersionPayloadChecksum(t *testing.T) {
	for _, payload := range []string{"", "payload"} {
		want := []byte("TEST\x00\x01" + payload)
		want = binary.BigEndian.AppendUint32(want, Checksum(want))
		if frame := Seal("TEST", []byte(payload)); !bytes.Equal(frame, want) || len(frame) != Overhead+len(payload) {
			t.Errorf("sealed as %q", frame)
		}
		if got, err := Open("TEST", want); string(got) != payload || err != nil {
			t.Errorf("opened as %q, %v", got, err)
		}
	}
}

func TestAnyDamageIsCorruptionAndNeverANewVersion(t *testing.T) {
	frame := Seal("TEST", []byte("payload"))
	damaged := [][]byte{Seal("ELSE", nil), append(bytes.Clone(frame), 0)}
	for i := range 8 * len(frame) {
		flipped := bytes.Clone(frame)
		flipped[i/8] ^= 1 << (i % 8)
		damaged = append(damaged, flipped, frame[:i/8])
	}
	for _, b := range damaged {
		if _, err := Open("TEST", b); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("%q: %v", b, err)
		}
	}
}

func TestANewerVersionIsRefusedByName(t *testing.T) {
	frame := []byte("TEST\x00\x63")
	_, err := Open("TEST", binary.BigEndian.AppendUint32(frame, Checksum(frame)))
	if !errors.Is(err, ErrNewer) || errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), "version 99") {
		t.Errorf("got %v", err)
	}
}
