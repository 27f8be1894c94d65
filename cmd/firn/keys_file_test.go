package main

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/firnlog/firn/internal/erasure"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var raw []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		raw = order.AppendUint16(raw, unit)
	}
	return string(raw)
}

func keysIn(t *testing.T, text, format string) (keys, sources []string) {
	t.Helper()
	given, err := readKeyFile("-", format, strings.NewReader(text))
	if err != nil {
		t.Errorf("%q as %s: %v", text, format, err)
	}
	for _, k := range given {
		keys, sources = append(keys, string(k.bytes)), append(sources, k.source)
	}
	return keys, sources
}

func TestAKeyFileReadsAlikeHoweverItWasSaved(t *testing.T) {
	want := []string{"ada", "Hopper, Grace", "zoë🙂"}
	windows := byteOrderMark + strings.Join(want, "\r\n") + "\r\n"
	for _, text := range []string{
		strings.Join(want, "\n"),
		strings.Join(want, "\r"),
		windows,
		"\n\nada\n \t\r\nHopper, Grace\n\u00a0\nzoë🙂\n\n",
		byteOrderMark + "ada\r\n" + byteOrderMark + "Hopper, Grace\nzoë🙂\n", // two files, joined
		inUTF16(windows, binary.LittleEndian),
		inUTF16(windows, binary.BigEndian),
	} {
		if keys, _ := keysIn(t, text, formatText); !slices.Equal(keys, want) {
			t.Errorf("%q gives %q", text, keys)
		}
	}
}

func TestAKeyIsKnownByItsLineInTheFile(t *testing.T) {
	if _, sources := keysIn(t, "\r\nada\r\n\r\nada\r\n", formatText); !slices.Equal(sources, []string{"stdin:2", "stdin:4"}) {
		t.Errorf("the sources are %q", sources)
	}
}

func TestTheFormatSettlesWhatALineMeans(t *testing.T) {
	for _, c := range []struct {
		format, text string
		want         []string
	}{
		{formatTrim, " a b\t\r\n\u200bc\u00a0\n", []string{"a b", "c"}},
		{formatExact, " a \r\n\n\"b\"\n\xe9\tc\n \n", []string{" a ", `"b"`, "\xe9\tc", " "}},
		{formatHex, byteOrderMark + "00Ff\r\n\n 0x0a \n\\x41\n0x\n", []string{"\x00\xff", "\n", "A", ""}},
	} {
		if keys, _ := keysIn(t, c.text, c.format); !slices.Equal(keys, c.want) {
			t.Errorf("%q as %s gives %q, want %q", c.text, c.format, keys, c.want)
		}
	}
}

func TestADoubtfulKeyFileIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, c := range []struct{ format, text, want string }{
		{formatText, "ok\nsecret \n", "line 2 of stdin starts or ends with a space"},
		{formatText, "\u00a0secret", "--keys-format trim"},
		{formatText, "secret\u200e", "invisible character"},
		{formatText, "secret\tLondon", "has a tab"},
		{formatText, "secret\n\x1a", "control character"},
		{formatTrim, ` "secret" `, "is in quotes"},
		{formatText, "secret\xe9", "is not UTF-8"},
		{formatText, "secret\ufffd", "damaged by a conversion"},
		{formatExact, inUTF16("secret\n", binary.LittleEndian), "NUL byte"},
		{formatText, inUTF16(byteOrderMark+"secret\n", binary.LittleEndian) + "odd", "starts as UTF-16"},
		{formatText, inUTF16(byteOrderMark+"secret", binary.BigEndian) + "\xd8\x00", "starts as UTF-16"},
		{formatHex, "00\nsecret", "line 2 of stdin is not hex"},
		{formatHex, "abc", "odd number"},
		{formatText, byteOrderMark + "\r\n\r\n", "has no keys"},
		{formatText, strings.Repeat("k\n", erasure.MaxKeys+1), "split it"},
		{formatText, strings.Repeat("k", maxKeyFileBytes+1), "split it"},
	} {
		_, err := readKeyFile("-", c.format, strings.NewReader(c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40q as %s gives %v, want %q", c.text, c.format, err, c.want)
		}
	}
}
