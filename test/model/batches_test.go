package model

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/firnlog/firn/internal/record"
)

// originHeader holds a record's batch id, its index there and its topic's
// serial, so that even a tombstone says which write it is. A marker can have no
// header, and has its batch id for a coordinator epoch.
const originHeader = "origin"

// byBroker is the batch id of a tombstone that an erasure has appended.
const byBroker = -1

func encode(t *topic, b *batch, o record.BuildOptions) []byte {
	var records []record.Record
	for i, m := range b.messages {
		origin := append(binary.BigEndian.AppendUint32(nil, uint32(b.id)), byte(i), t.serial)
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

// decode returns the batches before an error with it.
func decode(data []byte) (d decoded, err error) {
	for len(data) > 0 {
		var b record.Batch
		if b, data, err = record.Cut(data); err == nil {
			err = b.Verify()
		}
		if err != nil {
			return d, err
		}
		var bad error
		err = b.Each(func(r record.Record) bool {
			var s sighting
			if s, bad = sight(b, r); bad == nil {
				d.records = append(d.records, s)
			}
			return bad == nil
		})
		if err = errors.Join(err, bad); err != nil {
			return d, err
		}
		d.batches, d.next = append(d.batches, b), b.NextOffset()
	}
	return d, nil
}

func sight(b record.Batch, r record.Record) (sighting, error) {
	s := sighting{message: message{timestamp: r.Timestamp}, offset: r.Offset, producer: b.ProducerID(), transactional: b.Transactional()}
	if b.Control() {
		m, err := b.Marker()
		s.batch, s.marker = int(m.CoordinatorEpoch), &m
		if horizon, ok := b.DeleteHorizon(); ok {
			s.horizon = horizon
		}
		return s, err
	}
	s.key, s.value = bytes.Clone(r.Key), bytes.Clone(r.Value)
	for name, value := range r.Headers() {
		if string(name) == originHeader && len(value) == 6 {
			s.batch, s.index, s.topic = int(binary.BigEndian.Uint32(value)), int(value[4]), value[5]
			return s, nil
		}
	}
	if s.batch = byBroker; !s.tombstone() || s.producer >= 0 {
		return s, errors.New("a record has lost its header")
	}
	return s, nil
}
