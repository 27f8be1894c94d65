package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/testkit/fuzzkit"
)

// FuzzKeyFile shows that the keys which a file gives make a request, and are the
// keys that it gives when they are saved again. No error quotes one.
func FuzzKeyFile(f *testing.F) {
	const secret = "lovelace@example"
	for format := range uint8(len(keyFormats)) {
		for _, text := range []string{
			secret + "\r\n\r\nzoë🙂\r", byteOrderMark + " " + secret + "\u200b\n'a'\n", "0xADA0\n\\x00\n0x\n",
			inUTF16(byteOrderMark+secret+"\n🙂", binary.LittleEndian), inUTF16(byteOrderMark+"ada0\r\n", binary.BigEndian),
		} {
			f.Add([]byte(text), format)
		}
	}

	f.Fuzz(func(t *testing.T, text []byte, choice uint8) {
		format := keyFormats[int(choice)%len(keyFormats)]
		var given []givenKey
		var err error
		fuzzkit.Within(t, 2<<20+512*len(text), func() { given, err = readKeyFile("-", format, bytes.NewReader(text)) })
		if err != nil {
			if strings.Contains(err.Error(), secret[:8]) {
				t.Fatalf("an error quotes a key: %v", err)
			}
			return
		}
		request := erasure.Request{Topics: []string{"t"}, Selectors: selectorsOf(given)}
		if err := request.Check(); err != nil {
			t.Fatalf("%q as %s: %v", text, format, err)
		}

		var saved []byte
		for _, key := range request.Keys {
			if format == formatHex {
				key = fmt.Appendf(nil, "0x%x", key)
			}
			saved = fmt.Appendf(saved, "%s%s\r\n", byteOrderMark, key)
		}
		// What has one reading means the same when it is taken literally.
		if format != formatHex {
			format = formatExact
		}
		again, err := readKeyFile("-", format, bytes.NewReader(saved))
		if err != nil || !slices.EqualFunc(selectorsOf(again).Keys, request.Keys, bytes.Equal) {
			t.Fatalf("the keys %q, saved again, read as %q: %v", request.Keys, selectorsOf(again).Keys, err)
		}
	})
}
