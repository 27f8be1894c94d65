package audit

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/journal"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/storage/objectstore"
)

var errSealedEarly = errors.New("a recovery has put a seal in its place, and later objects show that it had been stored; restore it")

// A stream is one directory under journal/.
type stream struct {
	catalog.Incarnation
	sizes map[int64]int64 // of its objects, by number
}

func (s stream) key(number int64) string {
	return journal.Name{Node: s.Node, Incarnation: s.Number, Number: number}.Key()
}

// streamAt reports false for a directory that is no journal's.
func streamAt(dir string, held holdings) (stream, bool) {
	first, ok := journal.ParseKey(dir + strings.Repeat("0", 20))
	s := stream{catalog.Incarnation{Node: first.Node, Number: first.Incarnation}, map[int64]int64{}}
	for key, h := range held {
		if name, ok := journal.ParseKey(key); ok && h.current {
			s.sizes[name.Number] = h.size
		}
	}
	return s, ok
}

// addSealed has a journal checked that a record says is sealed, though none of it is listed.
func (c *checker) addSealed(listed map[string]holdings) {
	for _, b := range c.brokers {
		if b.err == nil && b.Journal.Seal != nil && listed[journal.StreamPrefix(b.Node, b.Number)] == nil {
			listed[journal.StreamPrefix(b.Node, b.Number)] = holdings{}
		}
	}
}

// checkJournal reads a journal's seals, and all that its recovery would need.
func (c *checker) checkJournal(ctx context.Context, dir string, held holdings) {
	s, ok := streamAt(dir, held)
	if !ok {
		return
	}
	var roster catalog.Roster
	if b, listed := c.brokers[catalog.BrokerKey(s.Node)]; listed && b.err == nil {
		roster = catalog.Roster{s.Node: b.Broker}
	}

	var mu sync.Mutex
	var verified sync.WaitGroup
	var end int64 // the number below which every object has been stored
	problems := map[int64]error{}
	for number, size := range s.sizes {
		if size != journal.SealBytes {
			c.checkRecord(ctx, s.Node)
			if roster.Trimmed(s.Incarnation, number+1) {
				continue
			}
		}
		verified.Add(1)
		c.readers.Go(func() error {
			defer verified.Done()
			object, err := c.verifyJournal(ctx, s.key(number))
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				problems[number] = err
			} else {
				end = max(end, journal.Stored(object))
			}
			return nil
		})
	}
	verified.Wait()

	if b := roster[s.Node]; b != nil && b.Number == s.Number {
		if seal := b.Journal.Seal; seal != nil {
			if end = *seal; s.sizes[end] != journal.SealBytes {
				c.checkSeal(ctx, s.key(end))
			}
		}
		if !b.Finished() {
			c.findHoles(ctx, s, b.Journal.Trim, end, problems)
		}
	}
	c.confirmJournal(ctx, s, problems)
}

// checkSeal wants the seal that a record names, which keeps a paused broker from
// acknowledging anything when it wakes.
func (c *checker) checkSeal(ctx context.Context, key string) {
	object, err := c.verifyJournal(ctx, key)
	if err == nil && !journal.IsSeal(object) {
		err = format.Corruptf("the broker record says that it is a seal, and it has records")
	}
	c.judge(key, noPartition, err)
}

// findHoles adds the first missing object of each run. A listing may have passed a
// number before its object landed, so only a read counts.
func (c *checker) findHoles(ctx context.Context, s stream, from, below int64, problems map[int64]error) {
	listed := slices.Sorted(maps.Keys(s.sizes))
	for number := from; number < below && ctx.Err() == nil; number++ {
		if size, ok := s.sizes[number]; ok && size != journal.SealBytes {
			continue
		}
		object, err := c.verifyJournal(ctx, s.key(number))
		if journal.IsSeal(object) {
			err = errSealedEarly
		}
		if err == nil {
			continue
		}
		problems[number] = err
		next, _ := slices.BinarySearch(listed, number+1)
		if next == len(listed) {
			return
		}
		number = listed[next] - 1
	}
}

// confirmJournal reports the problems of the objects that are still needed. The
// record says otherwise before one is deleted.
func (c *checker) confirmJournal(ctx context.Context, s stream, problems map[int64]error) {
	if len(problems) == 0 {
		return
	}
	roster := c.rosterOf(ctx, s.Node)
	for number, problem := range problems {
		switch key := s.key(number); {
		case roster.Trimmed(s.Incarnation, number+1) && (s.sizes[number] != journal.SealBytes || errors.Is(problem, errSealedEarly)):
		case errors.Is(problem, errSealedEarly):
			c.report(noPartition.finding(Missing, key, problem.Error()))
		case errors.Is(problem, objectstore.ErrNotFound):
			c.report(noPartition.finding(Missing, key, "its journal has a hole from here on, which a recovery cannot pass"))
		default:
			c.judge(key, noPartition, problem)
		}
	}
}

// verifyJournal reads a journal object or a parked one, down to its records.
func (c *checker) verifyJournal(ctx context.Context, key string) ([]byte, error) {
	object, _, err := c.bucket.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	c.read(int64(len(object)))
	return object, eachJournaled(object, func(e journal.Entry, b record.Batch) error {
		c.journaled.Store(address{topic: e.Topic, partition: e.Partition}, true)
		return b.Each(func(record.Record) bool { return true })
	})
}

// checkJournaledPartitions wants a manifest for each partition that a journal has
// batches of. Those that have any object have been asked for one already.
func (c *checker) checkJournaledPartitions(ctx context.Context, listed map[string]holdings) {
	for key := range c.journaled.Range {
		a := key.(address)
		dir := catalog.PartitionPrefix(a.topic, a.partition)
		if p, _ := partitionAt(dir, c.catalog); p.entry != nil && listed[dir] == nil {
			c.readManifest(ctx, p)
		}
	}
}

func (c *checker) journalStrays(ctx context.Context, dir string, held holdings) (strays []stray) {
	s, ok := streamAt(dir, held)
	if !ok {
		return allStray(held, stray{why: foreignName})
	}
	roster := sync.OnceValue(func() catalog.Roster { return c.rosterOf(ctx, s.Node) })
	for key, h := range held {
		switch name, ours := journal.ParseKey(key); {
		case !ours:
			strays = append(strays, stray{key: key, why: foreignName})
		case h.size == journal.SealBytes, roster() == nil:
		case roster()[s.Node].Number < s.Number:
			strays = append(strays, stray{key: key, why: "it is from a later start than its broker's record; was that restored from a backup?"})
		case roster().Trimmed(s.Incarnation, name.Number+1):
			strays = append(strays, stray{key: key, why: "its broker's record says that it is no longer needed", begun: h.modified})
		}
	}
	return strays
}
