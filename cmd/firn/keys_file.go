package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/firnlog/firn/internal/erasure"
)

// How a line becomes a key. A wrong guess would leave one person's records, and
// might erase another's, so the default stops at a line with two readings.
const (
	formatText  = "text"
	formatTrim  = "trim"  // as text, but spaces around a key are dropped
	formatExact = "exact" // the line's bytes, whatever they are
	formatHex   = "hex"
)

var keyFormats = []string{formatText, formatTrim, formatExact, formatHex}

// maxKeyFileBytes holds the largest request as hex in UTF-16, with its line ends.
const maxKeyFileBytes = 5 * erasure.MaxBytes

// readKeyFile returns a key for each line that is not blank. No error quotes one.
func readKeyFile(name, format string, stdin io.Reader) (keys []givenKey, err error) {
	text, err := readKeyText(name, stdin)
	if name == "-" {
		name = "stdin"
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the keys from %s: %w", name, err)
	}
	lines := bufio.NewScanner(bytes.NewReader(text))
	lines.Buffer(nil, len(text)+1) // so it cannot fail
	lines.Split(splitLines)
	for number := 1; lines.Scan(); number++ {
		// Files that were joined have a mark at the start of each.
		line := strings.TrimPrefix(lines.Text(), byteOrderMark)
		if line == "" || format != formatExact && strings.TrimFunc(line, invisible) == "" {
			continue
		}
		k := givenKey{source: fmt.Sprintf("%s:%d", name, number), inHex: format == formatHex}
		if k.bytes, err = parseKeyLine(line, format); err != nil {
			return nil, fmt.Errorf("line %d of %s %w", number, name, err)
		}
		if keys = append(keys, k); len(keys) > erasure.MaxKeys {
			return nil, fmt.Errorf("%s has more than %d keys; split it", name, erasure.MaxKeys)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s has no keys", name)
	}
	return keys, nil
}

func readKeyText(name string, in io.Reader) (text []byte, err error) {
	defer func() {
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err // the caller names the file
		}
	}()
	if name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		in = f
	}
	switch text, err = io.ReadAll(io.LimitReader(in, maxKeyFileBytes+1)); {
	case err != nil:
		return nil, err
	case len(text) > maxKeyFileBytes:
		return nil, fmt.Errorf("it has more than %s; split it", size(maxKeyFileBytes))
	case bytes.HasPrefix(text, []byte("\xff\xfe")):
		return fromUTF16(text, binary.LittleEndian)
	case bytes.HasPrefix(text, []byte("\xfe\xff")):
		return fromUTF16(text, binary.BigEndian)
	}
	return text, nil
}

// fromUTF16 reads what PowerShell and Excel write. Kafka's clients send text as UTF-8.
func fromUTF16(raw []byte, order binary.ByteOrder) ([]byte, error) {
	units := make([]uint16, len(raw)/2)
	_, _ = binary.Decode(raw, order, units) // units fits raw
	runes := utf16.Decode(units)
	if len(raw)%2 != 0 || !slices.Equal(utf16.Encode(runes), units) {
		return nil, errors.New("it starts as UTF-16, and does not go on so; save it as UTF-8")
	}
	return []byte(string(runes)), nil
}

// invisible is true of spaces of all kinds, and of marks that have no width.
func invisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

func parseKeyLine(line, format string) ([]byte, error) {
	const orExact = "if the key really has that, add --keys-format exact"
	key := strings.TrimFunc(line, invisible)
	switch {
	case strings.Contains(line, "\x00"):
		return nil, errors.New("has a NUL byte, as UTF-16 and binary files do; save it as UTF-8, or write binary keys in hex and add --keys-format hex")
	case format == formatExact:
		return []byte(line), nil
	case format == formatHex:
		return decodeHex(key)
	case strings.ContainsRune(line, utf8.RuneError):
		return nil, errors.New("is not UTF-8, or was damaged by a conversion; save it as UTF-8, or " + orExact)
	case key != line && format != formatTrim:
		return nil, errors.New("starts or ends with a space or an invisible character; to drop those add --keys-format trim, or " + orExact)
	case strings.ContainsFunc(key, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) }):
		return nil, errors.New("has a tab or a control character; keep one key a line, or " + orExact)
	case len(key) > 1 && key[0] == key[len(key)-1] && (key[0] == '"' || key[0] == '\''):
		return nil, errors.New("is in quotes, as CSV files have them; remove them, or " + orExact)
	}
	return []byte(key), nil
}
