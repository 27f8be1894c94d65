package tiering

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/register"
	"github.com/firnlog/firn/localstore"
	"github.com/firnlog/firn/objectstore"
)

func headName(topic string, partition int32) string {
	return topic + "-" + strconv.Itoa(int(partition))
}

// openLog recovers a partition's head and claims its manifest. An error that
// wraps ErrStopped will not pass by itself.
func openLog(ctx context.Context, n *node, s *settings, partition int32) (*Log, error) {
	l := &Log{node: n, name: headName(s.topic.Name, partition), partition: partition, prefix: partitionPrefix(s.topic.ID, partition)}
	l.logger = n.Logger.With("partition", l.name)
	l.settings.Store(s)
	err := l.claim(ctx)
	if err == nil {
		l.start()
		return l, nil
	}
	if l.manifest != nil {
		l.manifest.Close()
	}
	if l.head != nil {
		err = errors.Join(err, l.head.Close())
	}
	if errors.Is(err, format.ErrCorrupt) || errors.Is(err, format.ErrNewer) {
		err = fmt.Errorf("%w: %w", ErrStopped, err)
	}
	return nil, fmt.Errorf("open %s: %w", l.name, err)
}

func (l *Log) claim(ctx context.Context) error {
	if err := l.openManifest(ctx); err != nil {
		return err
	}
	prev := l.manifest.Load()
	if err := l.node.tenure.mayClaim(ctx, prev); err != nil {
		return err
	}
	uploaded, err := l.openHead(prev)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrStopped, err)
	}

	l.epoch = prev.Epoch() + 1
	err = l.manifest.Edit(ctx, func(m *Manifest) error {
		// A commit of the last owner may land late, after the head was judged.
		if m.Epoch() != prev.Epoch() || m.End != prev.End || m.Start != prev.Start || m.Deleted {
			return fmt.Errorf("%w: its manifest was written during the claim", ErrStale)
		}
		m.Owner, m.Released, m.Swept, m.End = l.node.tenure.self, false, false, uploaded
		m.beginEpoch(l.head.Bounds().Next)
		return nil
	})
	if err != nil {
		return err
	}
	if !prev.Swept {
		l.sweeper.suspect(l.node.quietAfter(clock.Now()))
	}
	l.head.SetEpoch(l.epoch)
	return l.replay()
}

// openManifest starts a new manifest only where nothing suggests an old one.
func (l *Log) openManifest(ctx context.Context) (err error) {
	key := l.prefix + manifestName
	l.manifest, err = register.Open[Manifest](ctx, l.node.Bucket, key)
	if !errors.Is(err, objectstore.ErrNotFound) {
		return err
	}
	witness, err := catalog.AnyKey(ctx, l.node.Bucket, l.prefix)
	if err != nil {
		return err
	}
	if witness == key {
		return fmt.Errorf("%w: its manifest was written during the claim", ErrStale)
	}
	if _, ok := l.node.dir.Head(l.name); ok {
		witness = l.name + " in the data directory"
	}
	if witness != "" {
		return fmt.Errorf("%w: %s is missing, yet there is %s; restore the manifest and restart, or delete the topic", ErrStopped, key, witness)
	}
	l.manifest = register.New(l.node.Bucket, key, &Manifest{Released: true, Swept: true})
	return nil
}

// openHead returns the offset from which the head is to be uploaded.
func (l *Log) openHead(m *Manifest) (uploaded int64, err error) {
	dir := l.node.dir
	info, exists := dir.Head(l.name)
	switch {
	case !exists || info.TopicID != l.Topic().ID:
	case m.Owner.Dir != l.node.tenure.self.Dir:
		// Another disk has had the partition, and may have used these offsets.
		if err := dir.RemoveHead(l.name); err != nil {
			return 0, err
		}
		exists = false
	case info.Epoch > m.Epoch():
		return 0, format.Corruptf("the head has epoch %d and the manifest only %d; was the bucket restored from a backup?", info.Epoch, m.Epoch())
	}

	uploaded = m.End
	if !exists {
		uploaded = max(m.End, m.Start)
	}
	l.head, err = dir.OpenHead(localstore.HeadConfig{
		Name: l.name, TopicID: l.Topic().ID, Uploaded: uploaded,
		Limits: l.node.headLimits(l.Config()), Notify: l.onHeadEvent,
	})
	if err == nil && l.head.Bounds().Next < m.Start {
		err = format.Corruptf("the head ends at offset %d, before the log's start at %d", l.head.Bounds().Next, m.Start)
	}
	return uploaded, err
}
