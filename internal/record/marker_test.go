package record

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAMarkerKeepsItsMeaningUnderADeleteHorizon(t *testing.T) {
	want := Marker{ProducerID: 1 << 40, ProducerEpoch: 3, Commit: true, CoordinatorEpoch: 9}
	plain := want.Batch(1000)
	plain.Place(77, 2)
	stamped, err := plain.WithDeleteHorizon(5000)
	if _, has := plain.DeleteHorizon(); err != nil || has || len(plain) != MarkerSize {
		t.Fatal(err, has, len(plain))
	}
	if horizon, has := stamped.DeleteHorizon(); !has || horizon != 5000 {
		t.Errorf("the horizon is %d, %v", horizon, has)
	}

	for _, b := range []Batch{plain, stamped} {
		if got, err := b.Marker(); got != want || errors.Join(err, b.Verify()) != nil {
			t.Errorf("got %+v: %v", got, err)
		}
		_ = b.Each(func(r Record) bool {
			var value kmsg.EndTxnMarker
			if err := value.ReadFrom(r.Value); err != nil || string(r.Key) != "\x00\x00\x00\x01" || value.CoordinatorEpoch != 9 || r.Offset != 77 || r.Timestamp != 1000 {
				t.Errorf("the record is %+v, %+v: %v", r, value, err)
			}
			return true
		})
	}
	if _, err := Build(BuildOptions{}, Record{Key: make([]byte, 4), Value: make([]byte, 6)}).Marker(); !errors.Is(err, ErrCorrupt) {
		t.Errorf("a data batch passes for a marker: %v", err)
	}
}
