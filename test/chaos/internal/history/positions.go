package history

import (
	"cmp"
	"slices"
)

// commitsOf returns the commits that a lookup's answer could have come from.
func (c *checker) commitsOf(l *Lookup) (commits []*Commit) {
	for _, commit := range c.commits[place{l.Position, l.Offset}] {
		if commit.Began < l.Ended {
			commits = append(commits, commit)
		}
	}
	return commits
}

// checkPositions refuses an answer if every commit of it had been overwritten before
// the question was asked.
func (c *checker) checkPositions() {
	coming := slices.SortedFunc(slices.Values(c.Commits), func(a, b *Commit) int { return cmp.Compare(c.effectiveBy(a), c.effectiveBy(b)) })
	standing := map[Position]*Commit{} // the newest of those that had surely taken effect
	for _, l := range slices.SortedFunc(slices.Values(c.Lookups), func(a, b *Lookup) int { return cmp.Compare(a.Began, b.Began) }) {
		for ; len(coming) > 0 && c.effectiveBy(coming[0]) < l.Began; coming = coming[1:] {
			if old := standing[coming[0].Position]; old == nil || coming[0].Began > old.Began {
				standing[coming[0].Position] = coming[0]
			}
		}
		if c.Topics[l.Topic].Lossy {
			continue
		}
		newest := standing[l.Position]
		sources := c.commitsOf(l)
		current := func(source *Commit) bool { return newest == nil || c.effectiveBy(source) >= newest.Began }
		switch {
		case len(sources) == 0 && l.Offset >= 0:
			c.report(Phantom, "%v had the offset %d at %v, which nobody had committed", l.Position, l.Offset, l.Ended)
		case newest == nil, slices.ContainsFunc(sources, current), c.absent(l.Node, l.Began):
		case newest.Transaction != nil && !newest.Transaction.Acknowledged():
			c.report(Torn, "%v had the offset %d at %v, though records of the transaction that committed %d had shown", l.Position, l.Offset, l.Began, newest.Offset)
		default:
			c.report(Rewound, "%v had the offset %d at %v, though %d was committed at %v", l.Position, l.Offset, l.Began, newest.Offset, c.effectiveBy(newest))
		}
	}
}

// effectiveBy returns when a commit was known to stand, or Never.
func (c *checker) effectiveBy(commit *Commit) Time {
	if commit.Transaction != nil {
		return c.committedBy(commit.Transaction)
	}
	if at, ok := c.seen[commit]; ok {
		return min(at, commit.Ended)
	}
	return commit.Ended
}
