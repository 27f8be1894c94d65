package wire

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wiretest"
)

// everyRequest yields an empty request of every API and version that kmsg knows.
func everyRequest() iter.Seq[kmsg.Request] {
	return func(yield func(kmsg.Request) bool) {
		for key := range int16(kmsg.MaxKey + 1) {
			for version := int16(0); kmsg.RequestForKey(key) != nil && version <= kmsg.RequestForKey(key).MaxVersion(); version++ {
				req := kmsg.RequestForKey(key)
				if req.SetVersion(version); !yield(req) {
					return
				}
			}
		}
	}
}

// filled gives every field a value, and every array one element.
func filled[M interface {
	GetVersion() int16
	SetVersion(int16)
}](m M) M {
	version := m.GetVersion()
	disturb(reflect.ValueOf(m).Elem())
	m.SetVersion(version)
	return m
}

func TestTheScannerStepsOverEveryRequestExactly(t *testing.T) {
	for req := range everyRequest() {
		for _, body := range [][]byte{req.AppendTo(nil), filled(req).AppendTo(nil)} {
			s := scanner{rest: body, flexible: req.IsFlexible()}
			if s.structure(knownLayout(kmsg.Key(req.Key()), req.GetVersion())); s.err != nil || len(s.rest) > 0 {
				t.Errorf("%s v%d: %d of %d bytes are left, and the error is %v", kmsg.NameForKey(req.Key()), req.GetVersion(), len(s.rest), len(body), s.err)
			}
		}
	}
}

// eachArray calls fn with every array within v, nested ones too, and every set of tags.
func eachArray(v reflect.Value, fn func(reflect.Value)) {
	switch {
	case v.Type() == tagsType:
		fn(v)
	case v.Kind() == reflect.Slice && v.Type() != reflect.TypeFor[[]byte]():
		fn(v)
		eachArray(v.Index(0), fn)
	case v.Kind() == reflect.Pointer:
		eachArray(v.Elem(), fn)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			eachArray(v.Field(i), fn)
		}
	}
}

func decodeFrame(req kmsg.Request, frame []byte) (r *Request, allocated uint64, err error) {
	r = &Request{Key: kmsg.Key(req.Key()), Version: req.GetVersion(), Peer: &Peer{}}
	knownLayout(r.Key, r.Version)
	allocated = allocatedBy(func() { _, err = decode(r, frame[prefixBytes:]) })
	return r, allocated, err
}

func TestDecodingAllocatesNoMoreThanItHasReserved(t *testing.T) {
	const n = 2000
	for req := range everyRequest() {
		if req.GetVersion() != req.MaxVersion() {
			continue
		}
		eachArray(reflect.ValueOf(filled(req)), func(v reflect.Value) {
			defer v.Set(reflect.ValueOf(v.Interface()))
			if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
				for tag := range uint32(n) {
					tags.Set(probeTag+tag, nil)
				}
			} else {
				v.Set(reflect.MakeSlice(v.Type(), n, n))
			}
			r, allocated, err := decodeFrame(req, wiretest.Frame(req, 1))
			// The allowance is for what other goroutines allocate meanwhile.
			if err != nil || allocated > uint64(r.memory.decoded+16<<10) {
				t.Errorf("%s with %d of %v: %d bytes were allocated and %d reserved; error %v", r.Key.Name(), n, v.Type(), allocated, r.memory.decoded, err)
			}
		})
	}
}

func TestAHugeLengthAnywhereInAnyRequestAllocatesNothing(t *testing.T) {
	// The padding is what kmsg would take for that many empty elements.
	const declared = maxEntries + 1
	padding := make([]byte, 4*declared)
	for req := range everyRequest() {
		if req.GetVersion() != req.MaxVersion() {
			continue
		}
		frame := wiretest.Frame(filled(req), 1)
		lengths := [][]byte{binary.BigEndian.AppendUint32(nil, declared)}
		if req.IsFlexible() {
			lengths = [][]byte{binary.AppendUvarint(nil, declared+1), binary.AppendUvarint(nil, math.MaxUint32)}
		}
		r, input := &Request{Key: kmsg.Key(req.Key()), Version: req.GetVersion(), Peer: &Peer{}}, slices.Concat(frame, padding)
		knownLayout(r.Key, r.Version)
		tries := 0
		allocated := allocatedBy(func() {
			for at := prefixBytes; at < len(frame); at++ {
				for _, length := range lengths {
					clear(input[:len(frame)+binary.MaxVarintLen32])
					copy(input[copy(input, frame[:at]):], length)
					if _, err := decode(r, input[prefixBytes:]); err != nil && !errors.Is(err, errProtocol) {
						t.Errorf("%s: error %v does not blame the request", r.Key.Name(), err)
					}
					// A string of that length is really there, and is counted.
					tries += 1 + min(r.memory.decoded, 2*declared)/(4<<10)
					r.memory.decoded = 0
				}
			}
		})
		if allocated > uint64(tries*8<<10) {
			t.Errorf("%s: %d bytes were allocated", r.Key.Name(), allocated)
		}
	}
}

func TestAResponseIsNoLargerThanItsEstimate(t *testing.T) {
	for req := range everyRequest() {
		resp := filled(req.ResponseKind())
		// A tagged field has a tag and a length as well.
		if size, estimate := len(resp.AppendTo(nil)), encodedBytes(reflect.ValueOf(resp)); size > estimate+8 {
			t.Errorf("%s v%d takes %d bytes, and was estimated at %d", kmsg.NameForKey(req.Key()), req.GetVersion(), size, estimate)
		}
	}
}
