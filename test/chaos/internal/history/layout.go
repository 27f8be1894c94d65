package history

import (
	"cmp"
	"slices"
)

// A layout is where the writes of one log are, from all answers together.
type layout struct {
	at      map[int64]int64  // the id at each offset
	offsets map[*Write]int64 // of those that were acknowledged or read
	placed  []*Write         // the same, by offset
	byKey   map[string][]*Write
	trims   []*Trim
}

func (c *checker) layoutOf(l Log) *layout {
	if c.logs[l] == nil {
		c.logs[l] = &layout{at: map[int64]int64{}, offsets: map[*Write]int64{}, byKey: map[string][]*Write{}}
	}
	return c.logs[l]
}

// between returns the writes from one offset up to another.
func (y *layout) between(from, below int64) []*Write {
	find := func(offset int64) int {
		i, _ := slices.BinarySearchFunc(y.placed, offset, func(w *Write, offset int64) int { return cmp.Compare(y.offsets[w], offset) })
		return i
	}
	return y.placed[find(from):find(max(from, below))]
}

// layOut leaves out lossy topics, so that no later check finds anything in them.
func (c *checker) layOut() {
	for _, w := range c.Writes {
		y := c.layoutOf(w.Log)
		if y.byKey[w.Key] = append(y.byKey[w.Key], w); w.Acknowledged() {
			c.place(w.Log, w.Offset, w.ID)
		}
	}
	for _, s := range c.Scans {
		for _, r := range s.Records {
			if r.ID == 0 || c.written(s.Log, r) != nil {
				c.place(s.Log, r.Offset, r.ID)
			}
		}
	}
	for _, y := range c.logs {
		slices.SortStableFunc(y.placed, func(a, b *Write) int { return cmp.Compare(y.offsets[a], y.offsets[b]) })
	}
}

func (c *checker) place(l Log, offset, id int64) {
	if c.Topics[l.Topic].Lossy {
		return
	}
	y := c.layoutOf(l)
	if other, taken := y.at[offset]; taken && other == id {
		return
	} else if taken {
		c.report(Forked, "offset %d of %s was record %d, and also %d", offset, l, other, id)
	}
	y.at[offset] = id
	w := c.writes[id]
	if first, placed := y.offsets[w]; placed && first != offset {
		c.report(Doubled, "%s is at the offsets %d and %d", w, first, offset)
	} else if w != nil && !placed {
		y.offsets[w], y.placed = offset, append(y.placed, w)
	}
}

// checkOrder holds each log to its producers' order, and to that of the clock.
func (c *checker) checkOrder() {
	for _, y := range c.logs {
		var lastBegun *Write
		last := map[int64]*Write{}
		for _, w := range y.placed {
			if lastBegun != nil && w.before(lastBegun.Span) {
				c.report(Reordered, "%s was acknowledged before record %d was sent, and is after it", w, lastBegun.ID)
			}
			if lastBegun == nil || w.Began > lastBegun.Began {
				lastBegun = w
			}
			if !w.Acknowledged() {
				continue
			}
			if earlier := last[w.Producer]; earlier != nil && earlier.ID > w.ID {
				c.report(Reordered, "%s is after record %d, which its producer sent later", w, earlier.ID)
			}
			last[w.Producer] = w
		}
	}
}
