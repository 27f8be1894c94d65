package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/testkit/fuzzkit"
)

// FuzzErasureRequest shows that a body which is accepted means what it does to any
// other reader of JSON, and that its keys survive being stored. No error quotes one.
func FuzzErasureRequest(f *testing.F) {
	const secret = "bG92ZWxhY2VA"
	for _, body := range []string{
		`{"topics":["a","b"],"keys":["` + secret + `",""],"prefixes":["AA=="]}`,
		` { "prefixes" : [[1, 2]], "t\u006fpics" : ["a"], "keys" : null } `,
		`{"keys":["` + secret + `"],"keys":[null]}`, `{"` + secret + `":1}`, `{"keys":["` + secret + `!"]}`, `{}{}`,
	} {
		f.Add([]byte(body))
	}

	f.Fuzz(func(t *testing.T, body []byte) {
		discreet := func(err error) {
			if err != nil && strings.Contains(err.Error(), secret[:6]) {
				t.Fatalf("an error quotes a key: %v", err)
			}
		}
		_, err := erasure.DecodeSelectors(format.Seal("FSEL", body))
		fuzzkit.Refused(t, err)
		discreet(err)

		var r erasure.Request
		fuzzkit.Within(t, 2<<20+128*len(body), func() { r, err = decodeRequest(body) })
		if err == nil {
			err = r.Check()
		}
		if discreet(err); errors.Is(err, erasure.ErrInvalid) {
			return
		}
		var plain erasure.Request
		if err := errors.Join(err, json.Unmarshal(body, &plain)); err != nil || !reflect.DeepEqual(r, plain) {
			t.Fatalf("%q reads as %q, and to another reader as %q: %v", body, r, plain, err)
		}
		stored, err := r.Encode()
		if err != nil {
			t.Fatal(err)
		}
		again, err := erasure.DecodeSelectors(stored)
		if err != nil || !slices.EqualFunc(again.Keys, r.Keys, bytes.Equal) || !slices.EqualFunc(again.Prefixes, r.Prefixes, bytes.Equal) {
			t.Fatalf("%q, once stored, is %q: %v", r.Selectors, again, err)
		}
	})
}
