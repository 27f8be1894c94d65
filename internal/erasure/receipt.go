package erasure

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/uid"
)

const (
	// Prefix starts the keys of all erasures. A receipt's is Prefix and its id.
	Prefix = "erasures/"
	// SelectorsSuffix follows that in the key of a pending erasure's selectors.
	SelectorsSuffix = ".selectors"
)

// A State says how far an erasure is.
type State string

// The states. Blocked is never stored: it is Pending with a reason.
const (
	Pending State = "pending"
	Blocked State = "blocked"
	Done    State = "done"
	DryRun  State = "dry-run"
)

// A Receipt records an erasure. Times are Unix milliseconds by the broker's clock.
type Receipt struct {
	ID          string `json:"id,omitempty"`
	State       State  `json:"state"`
	RequestedAt int64  `json:"requested_at"`
	// RequestedBy is a principal, such as User:alice or User:ANONYMOUS.
	RequestedBy string `json:"requested_by,omitempty"`
	DoneAt      int64  `json:"done_at,omitempty"`

	// Keys is how many of the selectors are keys. The rest are prefixes.
	Keys int `json:"keys"`
	// Matches counts the records of each selector, in the partitions that are Counted.
	Matches    []int64     `json:"matches"`
	Partitions []Partition `json:"partitions"`

	// WrittenOff lists the data directories of former owners that it did not wait
	// for. Whatever is left of them may still have the records.
	WrittenOff []Disk `json:"written_off,omitempty"`
	// QuietAt is when a PUT of its keys that was given up can no longer land.
	QuietAt int64 `json:"quiet_at,omitempty"`

	// These are not stored. Blocker is one that belongs to no partition.
	Warnings []string `json:"warnings,omitempty"`
	Blocker  *Blocker `json:"blocker,omitempty"`
}

// A Disk is the data directory that a node had.
type Disk struct {
	Node int32  `json:"node"`
	Dir  uid.ID `json:"dir"`
}

// A Partition is one partition's part of a receipt.
type Partition struct {
	Topic     string `json:"topic"`
	TopicID   uid.ID `json:"topic_id"`
	Partition int32  `json:"partition"`

	// Cutoff is nil until the partition could be reached.
	Cutoff *Cutoff `json:"cutoff,omitempty"`
	// LastEpoch is set if no broker served it then. The cut-off is where that epoch ends.
	LastEpoch *int32 `json:"last_epoch,omitempty"`
	Counted   bool   `json:"counted,omitempty"`
	Matches   int64  `json:"matches"`
	// GoneAt is when the last copy of the matches had been deleted.
	GoneAt int64 `json:"gone_at,omitempty"`
	// TombstonesExpireBy is when the tombstones, which hold the keys, will have
	// gone too, if nothing blocks compaction and its configs stay.
	TombstonesExpireBy int64 `json:"tombstones_expire_by,omitempty"`

	// These are not stored.
	Progress *Progress `json:"progress,omitempty"`
	Blocker  *Blocker  `json:"blocker,omitempty"`
}

// A Cutoff is where a log ended when it was first reached. No record from there
// on is touched.
type Cutoff struct {
	Offset int64 `json:"offset"`
	Epoch  int32 `json:"epoch"`
}

// Progress says how far a partition is through one stage of its work.
type Progress struct {
	Stage string `json:"stage"`
	Done  int    `json:"done"`
	Total int    `json:"total"`
}

// A Blocker is what keeps records from going.
type Blocker struct {
	// Kind is one of a few fixed words, and Detail is for people.
	Kind   string `json:"kind"`
	Detail string `json:"detail"`
}

// BlockedByAbsence is the kind of a blocker that only another broker can lift.
const BlockedByAbsence = "absent-broker"

var idPattern = regexp.MustCompile(`^\d{8}-\d{6}-\d{3}-[0-9a-f]{8}$`)

// NewID returns an id that sorts by time.
func NewID(now int64) string {
	return fmt.Sprintf("%s-%03d-%08x", time.UnixMilli(now).UTC().Format("20060102-150405"), now%1000, rand.Uint32())
}

// IsID reports whether NewID could have given s.
func IsID(s string) bool { return idPattern.MatchString(s) }

// Clone implements register.Value.
func (r *Receipt) Clone() *Receipt {
	next := *r
	next.Matches, next.Partitions, next.WrittenOff = slices.Clone(r.Matches), slices.Clone(r.Partitions), slices.Clone(r.WrittenOff)
	return &next
}

// Check implements register.Value.
func (r *Receipt) Check() error {
	if r.State != Pending && r.State != Done || r.Keys < 0 || r.Keys > len(r.Matches) {
		return format.Corruptf("a receipt in state %q, with %d keys among %d selectors", r.State, r.Keys, len(r.Matches))
	}
	return nil
}

// Gone reports whether every partition's matches have been deleted.
func (r *Receipt) Gone() bool {
	return !slices.ContainsFunc(r.Partitions, func(p Partition) bool { return p.GoneAt == 0 })
}

// Absorb adds the counts of a dry run of the same request on another broker. It
// reports false unless the two have counted different ones of the same partitions.
func (r *Receipt) Absorb(other *Receipt) bool {
	apart := slices.EqualFunc(r.Partitions, other.Partitions, func(a, b Partition) bool { return a.TopicID == b.TopicID && (!a.Counted || !b.Counted) })
	if !apart || len(r.Matches) != len(other.Matches) {
		return false
	}
	for i, p := range other.Partitions {
		if p.Counted {
			r.Partitions[i] = p
		}
	}
	for i, n := range other.Matches {
		r.Matches[i] += n
	}
	return true
}

// Warn sets the warnings. A key that was mistyped matches nothing, and the
// erasure would otherwise look like a success.
func (r *Receipt) Warn() {
	if slices.ContainsFunc(r.Partitions, func(p Partition) bool { return !p.Counted }) {
		return
	}
	unmatched := 0
	for _, n := range r.Matches {
		if n == 0 {
			unmatched++
		}
	}
	const advice = "; check the spelling, the encoding and the topics"
	if unmatched == len(r.Matches) {
		r.Warnings = []string{"nothing matched" + advice}
	} else if unmatched > 0 {
		r.Warnings = []string{fmt.Sprintf("%d of the %d keys and prefixes matched nothing%s", unmatched, len(r.Matches), advice)}
	}
}
