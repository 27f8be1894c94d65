package record

// Filter returns b without the records that keep refuses. It calls keep once
// for each record, in order, on the terms of Each.
//
// If every record is kept the result is b itself, and if none is, nil.
// Otherwise it is a new batch in b's codec, written over dst, which must not
// overlap b. The survivors' bytes, the base offset, the first timestamp and
// the producer's fields are unchanged. The batch now ends at its last
// survivor, so a fetch that lands in it always finds a record.
//
// Filter does not check b's CRC, and gives the new batch a good one: Verify
// first. Errors wrap ErrCorrupt.
func (b Batch) Filter(dst []byte, keep func(Record) bool) (Batch, error) {
	c, in, err := b.open()
	defer in.release()
	if err != nil {
		return nil, err
	}

	out := Batch(append(dst[:0], b[:HeaderSize]...))
	// Survivors are gathered at the front of the inflated records, behind the
	// cursor, or straight in out when there is no codec to run afterwards.
	survivors := c.records[:0]
	if b.Codec() == None {
		survivors = out
	}
	var (
		run          int // where the survivors that are not gathered yet begin
		count        int
		lastOffset   int64
		maxTimestamp int64 = unset
	)
	for c.next() {
		if !keep(c.record) {
			survivors = append(survivors, c.records[run:c.start]...)
			run = c.end
			continue
		}
		count++
		lastOffset = c.record.Offset
		maxTimestamp = max(maxTimestamp, c.record.Timestamp)
	}
	switch {
	case c.err != nil:
		return nil, b.damaged(c.err)
	case count == 0:
		return nil, nil
	case count == b.Count():
		return b, nil
	}

	survivors = append(survivors, c.records[run:]...)
	if b.Codec() == None {
		out = survivors
	} else {
		out = deflate(out, b.Codec(), survivors)
	}
	out.setInt32(countAt, int32(count))
	out.setInt32(lastDeltaAt, int32(lastOffset-b.BaseOffset()))
	out.setInt64(maxTimestampAt, maxTimestamp)
	out.seal()
	return out, nil
}
