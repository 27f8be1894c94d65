package history

import "slices"

// erased reports whether an erasure may have removed a key's record at an offset by some time.
func (c *checker) erased(l Log, key string, offset int64, at Time) bool {
	return slices.ContainsFunc(c.erasures[keyOf{l.Topic, key}], func(e *Erasure) bool {
		return e.Began < at && (e.DoneAt == Never || offset < e.Cutoffs[l.Partition])
	})
}

// checkErasures holds each receipt to its cut-offs, and those to the request.
func (c *checker) checkErasures() {
	for _, e := range c.Erasures {
		if e.DoneAt == Never {
			continue
		}
		for l, y := range c.logs {
			if l.Topic != e.Topic {
				continue
			}
			cutoff := e.Cutoffs[l.Partition]
			for _, w := range y.byKey[e.Key] {
				switch offset, placed := y.offsets[w]; {
				case slices.Contains(e.Remains, w.ID) && (w.before(e.Span) || placed && offset < cutoff):
					c.report(EarlyReceipt, "the bytes of %s were found after its erasure was done at %v", w, e.DoneAt)
				case !placed:
				case offset >= cutoff && w.before(e.Span):
					c.report(EarlyReceipt, "%s was acknowledged at offset %d before an erasure whose cut-off is %d", w, offset, cutoff)
				case offset < cutoff && e.before(w.Span):
					c.report(Lost, "%s was sent after an erasure was accepted, and is at offset %d, below its cut-off of %d", w, offset, cutoff)
				}
			}
		}
	}
}
