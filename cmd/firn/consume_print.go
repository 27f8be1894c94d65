package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A recordFormat says how a record becomes a line.
type recordFormat struct {
	keys, offsets, json bool
	separator, null     string
}

type recordPrinter struct {
	recordFormat
	out     *bufio.Writer
	encoder *json.Encoder
}

func newRecordPrinter(w io.Writer, format recordFormat) *recordPrinter {
	out := bufio.NewWriterSize(w, 64<<10)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return &recordPrinter{format, out, encoder}
}

// print leaves nothing buffered. Flush reports any write that failed before it.
func (p *recordPrinter) print(records []*kgo.Record) error {
	for _, r := range records {
		if p.json {
			_ = p.encoder.Encode(toJSON(r))
		} else {
			_, _ = p.out.Write(p.appendLine(p.out.AvailableBuffer(), r))
		}
	}
	return p.out.Flush()
}

func (p *recordPrinter) appendLine(line []byte, r *kgo.Record) []byte {
	if p.offsets {
		line = fmt.Appendf(line, "%d\t%d\t", r.Partition, r.Offset)
	}
	if p.keys {
		line = append(p.appendField(line, r.Key), p.separator...)
	}
	return append(p.appendField(line, r.Value), '\n')
}

func (p *recordPrinter) appendField(line, field []byte) []byte {
	if field == nil {
		return append(line, p.null...)
	}
	return append(line, field...)
}

type jsonRecord struct {
	Topic     string       `json:"topic"`
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Timestamp int64        `json:"timestamp"`
	Key       any          `json:"key"`
	Value     any          `json:"value"`
	Headers   []jsonHeader `json:"headers,omitempty"`
}

type jsonHeader struct {
	Key   string `json:"key"`
	Value any    `json:"value"`
}

func toJSON(r *kgo.Record) jsonRecord {
	j := jsonRecord{r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), jsonBytes(r.Key), jsonBytes(r.Value), nil}
	for _, h := range r.Headers {
		j.Headers = append(j.Headers, jsonHeader{h.Key, jsonBytes(h.Value)})
	}
	return j
}

// jsonBytes loses nothing: bytes that are not text become {"base64": "..."}.
func jsonBytes(b []byte) any {
	switch {
	case b == nil:
		return nil
	case utf8.Valid(b):
		return string(b)
	default:
		return map[string][]byte{"base64": b}
	}
}
