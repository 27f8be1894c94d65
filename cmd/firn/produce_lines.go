package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const byteOrderMark = "\ufeff"

// A lineFormat says how a line becomes a record.
type lineFormat struct {
	separator  []byte // between key and value
	key        []byte // of every record
	tombstones bool
}

func (f *lineFormat) keyed() bool { return len(f.separator) > 0 || f.key != nil }

// unescapeTabs spares the user the shell's syntax for a tab.
func unescapeTabs(separator string) string { return strings.ReplaceAll(separator, `\t`, "\t") }

// A lineReader reads one record a line. Its errors never quote a line.
type lineReader struct {
	lineFormat
	scanner  *bufio.Scanner
	maxBytes int // of key and value together
	number   int // of the last line read
}

func newLineReader(in io.Reader, format lineFormat, maxBytes int) *lineReader {
	maxBytes = max(maxBytes, 0)
	scanner := bufio.NewScanner(in)
	scanner.Buffer(nil, len(byteOrderMark)+maxBytes+len(format.separator)+len("\r\n"))
	scanner.Split(splitLines)
	return &lineReader{lineFormat: format, scanner: scanner, maxBytes: maxBytes}
}

// splitLines ends a line at LF, CRLF or CR, as Kafka's console producer does.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	switch end := bytes.IndexAny(data, "\r\n"); {
	case end < 0:
		return bufio.ScanLines(data, atEOF)
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	case string(data[end:]) == "\r" && !atEOF:
		return 0, nil, nil // its LF may be on the way
	default:
		return end + 1, data[:end], nil
	}
}

// next returns a record that the caller owns, or io.EOF.
func (l *lineReader) next() (*kgo.Record, error) {
	for l.number++; l.scanner.Scan(); l.number++ {
		line := l.scanner.Bytes()
		if l.number == 1 {
			if bytes.HasPrefix(line, []byte("\xff\xfe")) || bytes.HasPrefix(line, []byte("\xfe\xff")) {
				return nil, errors.New("line 1 starts with a UTF-16 byte order mark; save the input as UTF-8")
			}
			line = bytes.TrimPrefix(line, []byte(byteOrderMark))
		}
		// Any line contains an empty separator: there, a blank line is a value.
		if bytes.Contains(line, l.separator) || len(bytes.TrimSpace(line)) > 0 {
			return l.parse(bytes.Clone(line))
		}
	}
	switch err := l.scanner.Err(); {
	case err == nil:
		return nil, io.EOF
	case errors.Is(err, bufio.ErrTooLong):
		return nil, l.tooLong()
	default:
		return nil, fmt.Errorf("read line %d: %w", l.number, err)
	}
}

func (l *lineReader) parse(line []byte) (*kgo.Record, error) {
	r := &kgo.Record{Key: l.key, Value: line}
	if len(l.separator) > 0 {
		var found bool
		if r.Key, r.Value, found = bytes.Cut(line, l.separator); !found {
			return nil, fmt.Errorf("line %d has no key separator %q", l.number, l.separator)
		}
	}
	if len(r.Key)+len(r.Value) > l.maxBytes {
		return nil, l.tooLong()
	}
	if l.tombstones && len(r.Value) == 0 {
		r.Value = nil
	}
	return r, nil
}

func (l *lineReader) tooLong() error {
	return fmt.Errorf("line %d is too long: the topic's max.message.bytes leaves %d bytes for a key and value", l.number, l.maxBytes)
}
