package model

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/firnlog/firn/internal/record"
)

// originHeader holds a record's batch id and its index there, so that even a
// tombstone says which write it is.
const originHeader = "origin"

func encode(b *batch, o record.BuildOptions) []byte {
	var records []record.Record
	for i, m := range b.messages {
		origin := append(binary.BigEndian.AppendUint32(nil, uint32(b.id)), byte(i))
		records = append(records, record.Record{Key: m.key, Value: m.value, Timestamp: m.timestamp}.WithHeader(originHeader, origin))
	}
	return record.Build(o, records...)
}

// decoded is a run of batches.
type decoded struct {
	records []sighting
	batches []record.Batch
	next    int64 // the offset after the last batch
}

func decode(data []byte) (d decoded, err error) {
	for len(data) > 0 {
		var b record.Batch
		if b, data, err = record.Cut(data); err != nil {
			return d, err
		}
		var bad error
		err = errors.Join(b.Verify(), b.Each(func(r record.Record) bool {
			s := sighting{message: message{bytes.Clone(r.Key), bytes.Clone(r.Value), r.Timestamp}, offset: r.Offset}
			s.batch, s.index, bad = origin(r)
			d.records = append(d.records, s)
			return bad == nil
		}), bad)
		if err != nil {
			return d, err
		}
		d.batches, d.next = append(d.batches, b), b.NextOffset()
	}
	return d, nil
}

func origin(r record.Record) (batch, index int, err error) {
	for name, value := range r.Headers() {
		if string(name) == originHeader && len(value) == 5 {
			return int(binary.BigEndian.Uint32(value)), int(value[4]), nil
		}
	}
	return 0, 0, errors.New("a record has lost its header")
}
