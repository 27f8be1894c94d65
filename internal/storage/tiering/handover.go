package tiering

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/task"
)

// A log is released when the broker stops, when its partition is given to another,
// and when its durability is to change, which takes a new claim.

// misfit reports whether a log that serves is not what the catalog asks for.
func (p *partitions) misfit(l *Log) (elsewhere, converting bool) {
	t := p.node.catalog.Load().TopicByID(l.Topic().ID)
	if t == nil || l.Err() != nil && !l.released() {
		return false, false
	}
	return p.node.elsewhere(t, l.partition), t.Journaled(l.partition) != l.journaled
}

// errReopening holds the slot of a log from its release to its next claim here.
var errReopening = fmt.Errorf("%w: it is about to be opened again", errWaiting)

// converting reports whether a log that stays here has yet to serve with its new durability.
func (p *partitions) converting() bool {
	for _, s := range p.all() {
		if errors.Is(s.err, errReopening) {
			return true
		}
		if s.log != nil {
			if elsewhere, converting := p.misfit(s.log); converting && !elsewhere {
				return true
			}
		}
	}
	return false
}

// handOver releases the misfits, and finishes any release that has begun.
func (p *partitions) handOver(ctx context.Context) (int64, error) {
	leaving := slices.DeleteFunc(p.logs(), func(l *Log) bool {
		elsewhere, converting := p.misfit(l)
		return !elsewhere && !converting && !l.released() && (l.Err() != nil || !l.appender.refusing())
	})
	return clock.Never, wide(slices.Values(leaving), func(l *Log) error {
		if !l.released() && !l.appender.refusing() {
			// The bulk goes while producers are still served.
			if err := l.uploadAll(ctx); err != nil {
				return err
			}
		}
		if err := l.release(ctx); err != nil {
			return err
		}
		elsewhere, _ := p.misfit(l)
		return p.remove(l, elsewhere)
	})
}

// releaseAll releases every partition. The tasks must have been stopped.
func (p *partitions) releaseAll(ctx context.Context) error {
	if err := p.giveUp(ctx, p.logs()); err != nil || p.unopenedHead() == "" {
		return err
	}
	// The stop may have cut a claim short. That comes last, so as to hold up no upload.
	err := ErrStale
	for errors.Is(err, ErrStale) {
		_, err = p.follow(ctx)
	}
	if err := p.giveUp(ctx, slices.DeleteFunc(p.logs(), (*Log).released)); err != nil {
		return err
	}
	if name := p.unopenedHead(); name != "" {
		return errors.Join(fmt.Errorf("%s is on the disk, and could not be opened", name), err)
	}
	return nil
}

// giveUp releases logs for a broker that is stopping.
func (p *partitions) giveUp(ctx context.Context, logs []*Log) error {
	c := p.node.catalog.Load()
	return wide(slices.Values(logs), func(l *Log) error {
		if c.TopicByID(l.Topic().ID) != nil {
			// The listing for late PUTs will not come, so take those that have landed by now.
			l.sweeper.keep(nil, l.sweeper.quietAt() != 0)
			if err := l.release(ctx); err != nil {
				return err
			}
		}
		// In a cluster the partitions are about to go to others, if they have not yet.
		if !p.node.clustered() {
			return nil
		}
		_ = l.close(ErrNotOwner) // the head is about to be removed
		return p.node.dir.RemoveHead(l.name)
	})
}

// unopenedHead names a head that has no log, if there is one whose topic is not deleted.
func (p *partitions) unopenedHead() string {
	c, opened := p.node.catalog.Load(), p.opened()
	for _, head := range p.node.dir.Heads() {
		if !opened[head.Name] && !c.IsDeleted(head.TopicID) {
			return head.Name
		}
	}
	return ""
}

// keepPromise stops the writes of a log that is to be journaled and is not yet, which
// would be acknowledged with less durability than the catalog says.
func (l *Log) keepPromise() {
	if !l.journaled && l.Topic().Journaled(l.partition) {
		l.appender.refuse(fmt.Errorf("%w: %s is about to be journaled", ErrUnavailable, l.name))
	}
}

func (l *Log) released() bool {
	m := l.manifest.Load()
	return m.Released && m.Epoch() == l.epoch
}

// release uploads the whole head and gives up the claim, so that any broker may
// open the partition. It waits through an outage until ctx ends.
//
// In a cluster no record stays on this disk, and the journal's soon follow. Even a
// log that is released only to be claimed again may meanwhile be given away.
func (l *Log) release(ctx context.Context) error {
	if l.released() {
		return nil
	}
	l.appender.refuse(fmt.Errorf("%w: %s is being released", ErrUnavailable, l.name))
	var backoff task.Backoff
	for {
		err := l.uploadAll(ctx)
		if m, head := l.view(); err == nil && m.End != head.Next {
			err = fmt.Errorf("offsets %d to %d are not uploaded", m.End, head.Next-1)
		}
		if err == nil {
			break
		}
		if l.Err() != nil || errors.Is(err, format.ErrCorrupt) || errors.Is(err, objectstore.ErrDenied) || backoff.Wait(ctx) != nil {
			return l.explain(err)
		}
	}
	l.chores.retain.Stop()
	// What this leaves, the next owner finds.
	swept := errors.Join(l.settle(ctx), l.Tidy(ctx)) == nil
	j := l.node.journal
	remnant := Remnant{Incarnation: l.node.tenure.self, Journal: j.retire(l)}
	if l.node.clustered() {
		if err := l.evictBelow(l.manifest.Load().End); err != nil {
			return l.explain(err)
		}
	}
	remnant.Head = l.LocalBytes() > 0
	swept = swept && remnant.Journal <= j.stream.end() && (!l.journaled || j.stream.quietAt.Load() <= clock.Steady())
	if swept && remnant.Journal > 0 {
		// A drain may be writing segments of it, unless the fence comes after its upload.
		roster, err := l.node.roster.read(ctx)
		swept = err == nil && l.node.tenure.holds(roster[l.node.NodeID]) == nil
	}
	err := l.commit(ctx, func(m *Manifest) error {
		m.dropCleared(l.node.roster.latest.Load().Roster, l.name)
		m.vacate(remnant)
		// The sweeper has yet to hear of what other edits in this write drop.
		m.Swept = l.sweeper.close() && swept && len(dropped(l.manifest.Load(), m)) == 0
		return nil
	})
	if l.released() {
		j.trimmer.demand(remnant.Journal)
		return nil
	}
	return l.explain(err)
}

// uploadAll returns once all that was appended before the call is in segments.
func (l *Log) uploadAll(ctx context.Context) error {
	if err := l.head.Roll(); err != nil {
		return l.explain(err)
	}
	return l.explain(l.chores.upload.Run(ctx))
}
