package history

import (
	"maps"
	"slices"
)

// checkScan wants a reason for each record that a consumer passed over.
func (c *checker) checkScan(s *Scan) {
	if n := len(s.Records); s.Goal > 0 && (n == 0 || s.Records[n-1].Offset < s.Goal) {
		c.report(Stuck, "a reading of %s from offset %d got %d records, and not to offset %d", s.Log, s.From, n, s.Goal)
	}
	if c.Topics[s.Topic].Lossy {
		return
	}
	y, next := c.layoutOf(s.Log), s.From
	// shown has the keys that this consumer believes to have a value, and missed the
	// tombstones that it was not shown for them.
	shown, missed := map[string]bool{}, map[string]*Write{}
	for _, r := range s.Records {
		if r.Offset < next {
			c.report(Reordered, "a consumer of %s got offset %d after %d", s.Log, r.Offset, next-1)
		}
		for _, w := range y.between(next, r.Offset) {
			if !c.surely(w.Transaction) {
				continue
			}
			c.checkAbsence(w, r.At, s.Goal > 0)
			keepFirst(c.gone, w, r.At)
			if w.Tombstone && shown[w.Key] && r.At-s.Began < c.Topics[s.Topic].TombstoneTime && !c.expired(w, r.At) && !c.trimmed(w, r.At) {
				missed[w.Key] = w
			}
		}
		next, shown[r.Key] = r.Offset+1, !r.Tombstone && s.Committed
		delete(missed, r.Key)
		c.checkPresence(s, r)
	}
	for _, w := range missed {
		if end := s.Records[len(s.Records)-1].At; !c.superseded(w, end, s.Goal > 0) && !c.erased(w.Log, w.Key, y.offsets[w], end) {
			c.report(Revived, "a consumer was given a value, and not its tombstone, %s at offset %d", w, y.offsets[w])
		}
	}
}

// checkAbsence judges a write that was not in its log at some time.
func (c *checker) checkAbsence(w *Write, at Time, final bool) {
	topic, offset := c.Topics[w.Topic], c.logs[w.Log].offsets[w]
	switch {
	case c.trimmed(w, at):
		c.Excused[Trimmed]++
	case c.erased(w.Log, w.Key, offset, at):
		c.Excused[Erased]++
	case c.expired(w, at):
		c.Excused[Expired]++
	case topic.Compacted && c.superseded(w, at, final):
		c.Excused[Superseded]++
	case topic.Compacted && w.Tombstone && at-w.Began >= topic.TombstoneTime:
		c.Excused[OldTombstone]++
	case topic.Compacted && w.Tombstone:
		c.report(EarlyTombstone, "%s, at offset %d, was gone after %v", w, offset, at-w.Began)
	case w.Transaction != nil && !w.Transaction.Acknowledged():
		c.report(Torn, "%s, at offset %d, is missing, though other parts of its transaction have shown", w, offset)
	case topic.Compacted:
		c.report(LostLatest, "%s was not at offset %d at %v", w, offset, at)
	default:
		c.report(Lost, "%s, sent at %v, was not at offset %d at %v", w, w.Began, offset, at)
	}
}

// expired reports whether retention may have removed a write by some time.
func (c *checker) expired(w *Write, at Time) bool {
	limit := c.Topics[w.Topic].Retention
	return limit > 0 && at-w.Began >= limit
}

// trimmed reports whether a trim may have.
func (c *checker) trimmed(w *Write, at Time) bool {
	y := c.logs[w.Log]
	offset := y.offsets[w]
	return slices.ContainsFunc(y.trims, func(t *Trim) bool { return t.Below > offset && t.Began < at })
}

// superseded reports whether a later write of its key may have been made by some time.
// In a final reading, one that is in doubt counts only if it could have gone again:
// else that reading would have shown it, or one later still.
func (c *checker) superseded(w *Write, at Time, final bool) bool {
	y := c.logs[w.Log]
	return slices.ContainsFunc(y.byKey[w.Key], func(other *Write) bool {
		offset, placed := y.offsets[other]
		if other.Began >= at || !perhaps(other.Transaction, at) || placed && offset <= y.offsets[w] {
			return false
		}
		return !final || placed && c.surely(other.Transaction) || other.Tombstone || c.expired(other, Never)
	})
}

// checkPresence judges a record that should have been gone before its reading began.
func (c *checker) checkPresence(s *Scan, r Record) {
	for _, t := range c.logs[s.Log].trims {
		if r.Offset < t.Below && t.Ended < s.Began && !c.absent(anyNode, s.Began) {
			c.report(Untrimmed, "offset %d of %s was read at %v, though all below %d were deleted at %v", r.Offset, s.Log, r.At, t.Below, t.Ended)
			break
		}
	}
	for _, e := range c.erasures[keyOf{s.Topic, r.Key}] {
		if e.DoneAt < s.Began && r.Offset < e.Cutoffs[s.Partition] {
			c.report(Revived, "offset %d of %s was read at %v, though the erasure of %q was done at %v", r.Offset, s.Log, r.At, e.Key, e.DoneAt)
		}
	}
}

// checkReturns wants no record in a reading that began after another had passed over it.
func (c *checker) checkReturns() {
	for _, s := range c.Scans {
		for _, r := range s.Records {
			if at, gone := c.gone[c.written(s.Log, r)]; gone && at < s.Began && !c.absent(anyNode, s.Began) {
				c.report(Revived, "offset %d of %s was gone at %v, and was read at %v", r.Offset, s.Log, at, r.At)
			}
		}
	}
}

// checkGroups wants a reason for each record that no member of a group has read, and
// so finds what was skipped between one member and the next.
func (c *checker) checkGroups() {
	firstRead := map[Position]map[int64]Time{}
	for _, s := range c.Scans {
		if s.Group == "" {
			continue
		}
		p := Position{s.Group, s.Log}
		if firstRead[p] == nil {
			firstRead[p] = map[int64]Time{}
		}
		for _, r := range s.Records {
			keepFirst(firstRead[p], r.Offset, r.At)
		}
	}
	for p, read := range firstRead {
		offsets, passed := append([]int64{-1}, slices.Sorted(maps.Keys(read))...), Never
		for i := len(offsets) - 1; i > 0; i-- {
			passed = min(passed, read[offsets[i]])
			for _, w := range c.layoutOf(p.Log).between(offsets[i-1]+1, offsets[i]) {
				if c.surely(w.Transaction) {
					c.checkAbsence(w, passed, false)
				}
			}
		}
	}
}
