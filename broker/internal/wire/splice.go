package wire

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// partitionBytes is about what one partition takes in a Fetch response, less its records.
const partitionBytes = 64

// fetchResponse sends resp with records in place of its partitions' own, which
// kmsg would copy.
//
// To learn where they belong without knowing the layout, it has kmsg encode the
// response twice: with all records empty, and with null for those to be filled.
// Empty and null take the same room in every version, so the two encodings
// differ in the length fields sought and nowhere else, whatever the other
// fields hold.
func (w *writer) fetchResponse(correlationID int32, resp *kmsg.FetchResponse, records []Records) (int, error) {
	empty, marked := newBuffer(len(records)*partitionBytes), newBuffer(len(records)*partitionBytes)
	defer empty.free()
	defer marked.free()
	markRecords(resp, nil)
	empty.b = resp.AppendTo(appendHeader(empty.b, correlationID, resp))
	markRecords(resp, records)
	marked.b = resp.AppendTo(appendHeader(marked.b, correlationID, resp))

	var field [binary.MaxVarintLen64]byte
	length := func(n int) []byte {
		if resp.IsFlexible() {
			return binary.AppendUvarint(field[:0], uint64(n)+1)
		}
		return binary.BigEndian.AppendUint32(field[:0], uint32(n))
	}
	holeBytes := len(length(0))

	size := len(empty.b)
	for _, r := range records {
		if r != nil {
			size += len(length(r.Len())) - holeBytes + r.Len()
		}
	}
	w.setSize(empty.b, size)

	sent, hole := 0, sizeBytes
	for _, r := range records {
		if r == nil {
			continue
		}
		for empty.b[hole] == marked.b[hole] {
			hole++
		}
		w.gather(empty.b[sent:hole])
		w.gather(length(r.Len()))
		w.records(r)
		hole += holeBytes
		sent = hole
	}
	w.gather(empty.b[sent:])
	return size, w.err
}

// markRecords makes null the records of each partition that has an entry in
// records, and the others empty.
func markRecords(resp *kmsg.FetchResponse, records []Records) {
	n := 0
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].RecordBatches = []byte{}
			if n < len(records) && records[n] != nil {
				topic.Partitions[i].RecordBatches = nil
			}
			n++
		}
	}
}
