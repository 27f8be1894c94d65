package audit

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/storage/compaction/internal/keyindex"
	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/storage/tiering"
)

// indexingBytes bounds the memory of the key indexes that are being made again.
// One that needs more goes alone.
const indexingBytes = 256 << 20

// A partition is one directory under topics/.
type partition struct {
	address
	prefix string
	entry  *catalog.Topic // nil if the catalog does not have the partition
}

// noPartition holds the catalog, the journals and all else that is not under topics/.
var noPartition partition

func partitionAt(dir string, c *catalog.Catalog) (p partition, ok bool) {
	p.prefix = dir
	if p.address, ok = parseAddress(dir); ok && c != nil {
		if t := c.TopicByID(p.topic); t != nil && p.partition < t.Partitions {
			p.entry = t
		}
	}
	return p, ok
}

// finding describes a fault of one of the partition's objects.
func (p partition) finding(kind, key, detail string) Finding {
	f := Finding{Kind: kind, Name: key, Partition: -1, Detail: detail}
	if p.entry != nil {
		f.Topic, f.Partition = p.entry.Name, p.partition
	}
	return f
}

// named returns the keys of the objects that a manifest names.
func (p partition) named(m *tiering.Manifest) map[string]bool {
	keys := map[string]bool{}
	for _, s := range m.Segments {
		if keys[p.prefix+s.Name] = true; s.Keys != nil {
			keys[p.prefix+s.Keys.Name] = true
		}
	}
	return keys
}

func (c *checker) checkPartition(ctx context.Context, dir string, held holdings) {
	p, ok := partitionAt(dir, c.catalog)
	if !ok || p.entry == nil && c.catalog != nil {
		return // all that it holds is an orphan, or on its way out
	}
	c.checkParked(ctx, p, held)
	m := c.readManifest(ctx, p)
	if m == nil {
		return
	}
	c.read(held[dir+manifestName].size)
	c.checkRecord(ctx, m.Owner.Node)

	var mu sync.Mutex
	var verified sync.WaitGroup
	problems := map[string]error{}
	for _, s := range m.Segments {
		verified.Add(1)
		c.readers.Go(func() error {
			defer verified.Done()
			segmentErr, indexErr := c.verify(ctx, p, s, held)
			mu.Lock()
			defer mu.Unlock()
			if segmentErr != nil {
				problems[dir+s.Name] = segmentErr
			}
			if indexErr != nil {
				problems[dir+s.Keys.Name] = indexErr
			}
			return nil
		})
	}
	verified.Wait()
	c.confirm(ctx, p, problems, held)
	c.checkedMu.Lock()
	defer c.checkedMu.Unlock()
	c.checked.Partitions++
}

// readManifest returns nil for one that it has reported, or whose topic has been
// deleted since the catalog was read. The catalog is the first to say that.
func (c *checker) readManifest(ctx context.Context, p partition) *tiering.Manifest {
	m, err := tiering.ReadManifest(ctx, c.bucket, p.topic, p.partition)
	if err == nil && !m.Deleted {
		return m
	}
	if err == nil || errors.Is(err, objectstore.ErrNotFound) {
		now, catalogErr := catalog.Read(ctx, c.bucket)
		switch {
		case catalogErr == nil && now.TopicByID(p.topic) == nil, catalogErr != nil && err == nil:
			return nil
		case err == nil:
			err = format.Corruptf("it says that the topic is deleted, and the catalog has the topic")
		}
	}
	c.judge(p.prefix+manifestName, p, err)
	return nil
}

// confirm reports the problems of the objects that the manifest still names. An
// object is unpublished before it is deleted and its name never returns, so one
// that is named before and after a failed read was not being replaced.
func (c *checker) confirm(ctx context.Context, p partition, problems map[string]error, held holdings) {
	if len(problems) == 0 {
		return
	}
	m := c.readManifest(ctx, p)
	if m == nil {
		return
	}
	named := p.named(m)
	for key, problem := range problems {
		h, listed := held[key]
		wrong, isWrong := errors.AsType[wrongIndex](problem)
		switch {
		case !named[key]:
		case isWrong:
			c.report(p.finding(WrongIndex, key, string(wrong)))
		case errors.Is(problem, objectstore.ErrNotFound) && listed && !h.current:
			c.report(p.finding(Missing, key, "the manifest names it, and a delete marker hides it; remove the marker"))
		case errors.Is(problem, objectstore.ErrNotFound):
			c.report(p.finding(Missing, key, "the manifest names it, and there is no such object"))
		default:
			c.judge(key, p, problem)
		}
	}
}

// A wrongIndex is a key index that is intact, and says other than its segment does.
type wrongIndex string

func (w wrongIndex) Error() string { return string(w) }

// verify reads a segment, makes its key index again, and compares the stored one.
func (c *checker) verify(ctx context.Context, p partition, s tiering.Segment, held holdings) (segmentErr, indexErr error) {
	key, size := p.prefix+s.Name, s.Bytes+s.FooterBytes
	batches := tiering.VerifiedBatches(ctx, c.bucket, key, s)
	var want *keyindex.Built
	if s.Keys == nil || p.entry == nil {
		segmentErr = decodeAll(batches)
	} else {
		records := min(max(s.Records, 0), indexingBytes/keyindex.BuildBytes)
		if err := c.memory.Acquire(ctx, records*keyindex.BuildBytes); err != nil {
			return err, nil
		}
		defer c.memory.Release(records * keyindex.BuildBytes)
		var built keyindex.Built
		if built, segmentErr = keyindex.Build(keyindex.Secret(p.entry.Secret), s.Base, s.End, records, batches); segmentErr == nil {
			want = &built
		}
	}
	if h := held[key]; segmentErr == nil && h.current && h.size != size {
		segmentErr = format.Corruptf("it has %d bytes, and the manifest says %d", h.size, size)
	}
	if c.read(size); s.Keys != nil {
		indexErr = c.verifyIndex(ctx, p.prefix+s.Keys.Name, s.Keys, want)
	}
	return segmentErr, indexErr
}

func decodeAll(batches iter.Seq2[record.Batch, error]) error {
	for b, err := range batches {
		if err == nil {
			err = b.Each(func(record.Record) bool { return true })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// verifyIndex checks only the checksums if want is nil.
func (c *checker) verifyIndex(ctx context.Context, key string, summary *tiering.KeyIndex, want *keyindex.Built) error {
	stored, _, err := c.bucket.Get(ctx, key)
	if err != nil {
		return err
	}
	c.read(int64(len(stored)))
	if want == nil || !bytes.Equal(stored, want.Data) {
		if err := openKeyIndex(stored); err != nil || want == nil {
			return err
		}
		return wrongIndex("its checksums hold, and it does not list its segment's keys")
	}
	if summary.Bytes != int64(len(stored)) || summary.HeadBytes != want.HeadBytes || summary.Entries != want.Entries ||
		!slices.Equal(ends(summary.Tombstones), ends(want.Tombstones)) {
		return wrongIndex("the manifest misstates its size, its entries or its tombstones")
	}
	return nil
}

func ends(tombstones *[2]int64) []int64 {
	if tombstones == nil {
		return nil
	}
	return tombstones[:]
}
