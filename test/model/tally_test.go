package model

import (
	"fmt"
	"strings"
	"sync"
)

// A feat is something that the seeds together must make happen, or they prove little.
type feat string

var feats []feat

func newFeat(name string) feat {
	feats = append(feats, feat(name))
	return feat(name)
}

var (
	acknowledged = newFeat("acknowledged batch")
	deduplicated = newFeat("resent batch that was stored already")
	budgetFull   = newFeat("append refused by the disk budget")
	uploaded     = newFeat("upload")
	swapped      = newFeat("swap")
	superseded   = newFeat("superseded record removed")
	expired      = newFeat("tombstone expired")
	retained     = newFeat("start moved by retention")
	trimmed      = newFeat("start moved by Trim")
	evicted      = newFeat("read of an evicted range")
	coldRead     = newFeat("cold read")
	gapRead      = newFeat("read across a gap")
	timeQuery    = newFeat("time query")
	forced       = newFeat("forced compaction")
	reconfigured = newFeat("config change")
	recreated    = newFeat("topic deleted and made again")
	orphanSwept  = newFeat("orphan swept")
)

type tally struct {
	mu     sync.Mutex
	counts map[feat]int
}

func (t *tally) add(f feat) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[feat]int{}
	}
	t.counts[f]++
}

func (t *tally) missing() (none []feat) {
	for _, f := range feats {
		if t.counts[f] == 0 {
			none = append(none, f)
		}
	}
	return none
}

func (t *tally) String() string {
	var b strings.Builder
	for _, f := range feats {
		fmt.Fprintf(&b, "%9d  %s\n", t.counts[f], f)
	}
	return b.String()
}
