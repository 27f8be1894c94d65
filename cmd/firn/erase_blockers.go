package main

import (
	"fmt"
	"slices"

	"github.com/firnlog/firn/internal/erasure"
)

// blockerAdvice says what to do about each kind. All are retried without being asked.
var blockerAdvice = map[string]string{
	"transaction":    "wait for it to commit, abort or time out",
	"late-writes":    "wait until then",
	"topic-deletion": "wait for bucket.late.write.ms; if it names an error, let the broker delete from the bucket",
	"sweep":          "lift the Object Lock or legal hold, or allow s3:DeleteObject, s3:DeleteObjectVersion and s3:ListBucketVersions",
	"selectors":      "let the broker delete under erasures/ in the bucket; if the keys are lost, erase them again",
	"bucket":         "restore the broker's access to the bucket",
	"upload":         "let the broker write to the bucket; if a local segment is damaged, delete the records through it",
	"retention":      "let the broker write to the bucket",
	"eviction":       "let the broker delete files in its data directory",
	"repair":         "free or mend the disk of the data directory",
	"stopped":        "mend what stopped the partition, and restart the broker",
	"journal":        "let the broker write and delete under journal/ in the bucket",
	"absent-broker":  "start that broker on its data directory; if the disk is gone for good, run 'firn erasures --write-off NODE'",
	"compaction":     "mend what the error names; restore a damaged object, or delete the records through it",
}

// A placedBlocker says where it is: in a partition, or in the erasure as a whole.
type placedBlocker struct {
	place string
	*erasure.Blocker
}

func blockersOf(r *erasure.Receipt) (blockers []placedBlocker) {
	if r.Blocker != nil {
		blockers = append(blockers, placedBlocker{"the erasure", r.Blocker})
	}
	for _, p := range r.Partitions {
		if p.Blocker != nil {
			blockers = append(blockers, placedBlocker{fmt.Sprintf("%s-%d", p.Topic, p.Partition), p.Blocker})
		}
	}
	return blockers
}

// explainBlockers returns a line for each, and then one of advice for each kind.
func explainBlockers(r *erasure.Receipt) (lines []string) {
	var kinds []string
	for _, b := range blockersOf(r) {
		lines = append(lines, fmt.Sprintf("%s is blocked (%s): %s", b.place, b.Kind, b.Detail))
		if !slices.Contains(kinds, b.Kind) && blockerAdvice[b.Kind] != "" {
			kinds = append(kinds, b.Kind)
		}
	}
	for _, kind := range kinds {
		lines = append(lines, fmt.Sprintf("what to do (%s): %s", kind, blockerAdvice[kind]))
	}
	return lines
}
