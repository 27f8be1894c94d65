package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/journal"
	"github.com/firnlog/firn/internal/storage/objectstore"
)

// The kinds of Finding.
const (
	Missing    = "missing"
	Damaged    = "damaged"
	WrongIndex = "wrong-index"
	Orphan     = "orphan"
	// Parked holds acknowledged records that wait for their partition to be mended.
	Parked = "parked"
	// InFlight is no fault: an object that nothing names, but that the running
	// broker may yet commit or delete.
	InFlight = "in-flight"
)

// A Finding is what is wrong with one object.
type Finding struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Topic is empty, and Partition -1, unless the object belongs to a partition in the catalog.
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
	Detail    string `json:"detail"`
}

// Checked is the report of Check.
type Checked struct {
	Partitions int `json:"partitions"`
	// Faults counts the findings other than InFlight.
	Faults int `json:"faults"`
	// Findings lists up to 10,000 of each kind.
	Findings []Finding `json:"findings"`
	Coverage
}

// Options adjust Check.
type Options struct {
	// Grace is how long a running broker may take to commit what it has written.
	Grace time.Duration
	// Progress, if set, is called after each object, one call at a time.
	Progress func(Progress)
}

// Check reads every object that a manifest names or a journal needs, and accounts
// for all others. Beside running brokers it reports only what it has seen to last.
func Check(ctx context.Context, bucket objectstore.Bucket, o Options) (*Checked, error) {
	c := &checker{Options: o, tally: tally{progress: o.Progress}, bucket: bucket, memory: semaphore.NewWeighted(indexingBytes), kinds: map[string]int{}}
	c.checked.Findings = []Finding{}
	c.readers.SetLimit(readers)

	// Whatever names an object is read after the listing that showed it.
	before := c.readBrokers(ctx)
	listed, err := c.list(ctx, catalog.TopicsPrefix, erasure.Prefix, journal.Prefix)
	if err != nil {
		return nil, err
	}
	c.brokers = c.readBrokers(ctx)
	c.catalog, err = catalog.Read(ctx, bucket)
	if errors.Is(err, objectstore.ErrNotFound) && len(listed)+len(c.brokers) == 0 {
		return nil, fmt.Errorf("%s holds no catalog; check --bucket, and its prefix", bucket)
	}
	c.judge(catalog.Key, noPartition, err)
	c.checkBrokers()
	c.addSealed(listed)

	var groups errgroup.Group // apart from the readers, for which they wait
	groups.SetLimit(readers)
	for dir, held := range listed {
		groups.Go(func() error {
			switch {
			case dir == erasure.Prefix:
				c.checkErasures(ctx, held)
			case strings.HasPrefix(dir, journal.Prefix):
				c.checkJournal(ctx, dir, held)
			default:
				c.checkPartition(ctx, dir, held)
			}
			return nil
		})
	}
	_, _ = groups.Wait(), c.readers.Wait()
	c.checkJournaledPartitions(ctx, listed)
	c.findOrphans(ctx, listed, before)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	slices.SortFunc(c.checked.Findings, func(a, b Finding) int { return cmp.Compare(a.Name, b.Name) })
	c.checked.Coverage = c.result()
	return &c.checked, nil
}

type checker struct {
	Options
	tally
	bucket  objectstore.Bucket
	catalog *catalog.Catalog // nil if it cannot be read
	brokers brokers
	readers errgroup.Group
	memory  *semaphore.Weighted
	owners  sync.Map // the broker records that were not listed, and have been asked for
	// journaled has the address of each partition whose batches a journal holds.
	journaled sync.Map

	checkedMu sync.Mutex
	checked   Checked
	kinds     map[string]int
}

func (c *checker) report(f Finding) {
	c.checkedMu.Lock()
	defer c.checkedMu.Unlock()
	if f.Kind != InFlight {
		c.checked.Faults++
	}
	if c.kinds[f.Kind]++; c.kinds[f.Kind] <= maxListed {
		c.checked.Findings = append(c.checked.Findings, f)
	}
}

// judge reports what reading an object has shown. An error that says nothing of
// the object, as in an outage, is a failure of the check.
func (c *checker) judge(key string, p partition, err error) {
	switch {
	case err == nil:
	case errors.Is(err, objectstore.ErrNotFound):
		c.report(p.finding(Missing, key, "there is no such object"))
	case errors.Is(err, format.ErrCorrupt):
		c.report(p.finding(Damaged, key, damage(err)))
	default:
		c.fail(key, "", err)
	}
}

// damage leaves out what an error repeats of the finding.
func damage(err error) string {
	_, detail, _ := strings.Cut(err.Error(), format.ErrCorrupt.Error())
	return strings.TrimLeft(detail, ": ")
}

// A holding sums up the versions of one key.
type holding struct {
	current  bool  // no delete marker hides it
	size     int64 // of the current version
	modified int64 // of the newest
}

// holdings are the keys of one directory that have any bytes.
type holdings map[string]holding

// list returns the holdings of each directory under the prefixes.
func (c *checker) list(ctx context.Context, prefixes ...string) (map[string]holdings, error) {
	listed := map[string]holdings{}
	for _, prefix := range prefixes {
		for v, err := range c.bucket.Versions(ctx, prefix) {
			if err != nil {
				return nil, err
			}
			dir, name := path.Split(v.Key)
			if v.Marker || name == "" && v.Size == 0 { // the second is a console's folder
				continue
			}
			if listed[dir] == nil {
				listed[dir] = holdings{}
			}
			h := listed[dir][v.Key]
			if h.modified = max(h.modified, v.Modified); v.Current {
				h.current, h.size = true, v.Size
			}
			listed[dir][v.Key] = h
		}
	}
	return listed, nil
}
