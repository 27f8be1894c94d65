package record

import (
	"encoding/binary"
	"fmt"
)

// MarkerSize is the size of a marker's batch.
const MarkerSize = HeaderSize + 17

const (
	deleteHorizonBit = 0x40

	abortType, commitType = 0, 1
)

// A Marker ends a producer's transaction in one partition. Its batch has one
// record, whose key is a version and a type, and whose value is a version and
// the coordinator's epoch.
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	Commit           bool
	CoordinatorEpoch int32
}

// Batch encodes m, stamped with the time now.
func (m Marker) Batch(now int64) Batch { return m.encode(now, now, 0) }

func (m Marker) encode(timestamp, firstTimestamp int64, attributes uint16) Batch {
	key := []byte{0, 0, 0, abortType}
	if m.Commit {
		key[3] = commitType
	}
	body := binary.AppendVarint([]byte{0}, timestamp-firstTimestamp)
	body = appendField(append(body, 0), key)
	body = appendField(body, be.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch)))

	b := Batch(appendField(emptyBatch(), append(body, 0)))
	b.setAttributes(attributes | transactionalBit | controlBit)
	b.setProducer(Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch, Sequence: unset})
	b.setInt32(countAt, 1)
	b.setInt64(firstTimestampAt, firstTimestamp)
	b.setInt64(maxTimestampAt, timestamp)
	b.seal()
	return b
}

// Marker decodes a control batch. Errors wrap ErrCorrupt.
func (b Batch) Marker() (Marker, error) {
	m, ok := Marker{ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch()}, false
	err := b.Each(func(r Record) bool {
		if ok = len(r.Key) == 4 && len(r.Value) == 6 && be.Uint16(r.Key[2:]) <= commitType; ok {
			m.Commit, m.CoordinatorEpoch = r.Key[3] == commitType, int32(be.Uint32(r.Value[2:]))
		}
		return false
	})
	if err == nil && (!ok || !b.Control()) {
		err = fmt.Errorf("%w: offset %d holds no marker", ErrCorrupt, b.BaseOffset())
	}
	return m, err
}

// DeleteHorizon returns the time from which a marker may be removed, if the
// compactor has set one. As in Kafka, it takes the place of the first timestamp.
func (b Batch) DeleteHorizon() (int64, bool) {
	return b.FirstTimestamp(), b.attributes()&deleteHorizonBit != 0
}

// WithDeleteHorizon returns a copy of a marker's batch with that horizon. The
// marker's own timestamp is unchanged.
func (b Batch) WithDeleteHorizon(horizon int64) (Batch, error) {
	m, err := b.Marker()
	if err != nil {
		return nil, err
	}
	stamped := m.encode(b.MaxTimestamp(), horizon, deleteHorizonBit)
	stamped.Place(b.BaseOffset(), b.LeaderEpoch())
	return stamped, nil
}
