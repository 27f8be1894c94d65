package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/uid"
)

// rosterTime bounds a reading of the broker records. One that takes longer shows
// that the trouble is the bucket's, and not that of the brokers who report it.
const rosterTime = 4 * time.Second

// control is the controller's work: it recovers the brokers that have gone, and
// gives out partitions. Every broker runs it, and does nothing unless it is elected.
// Two that both think so may undo each other's moves, but can lose nothing.
func (c *Cluster) control(ctx context.Context) (int64, error) {
	if !c.session.connected() || c.View().Controller() != c.Node() {
		return clock.Never, nil
	}
	// In this order, since a broker takes its node id before it writes its record.
	roster, err := c.readRoster(ctx)
	if err != nil {
		return 0, err
	}
	view, _, err := c.session.registry.members(ctx)
	if err != nil || view.Controller() != c.Node() {
		return clock.Never, err
	}

	dead, due := c.findDead(roster, view)
	var failure error
	if len(dead) > 0 {
		failure = c.recoverAll(ctx, dead)
		if roster, err = c.readRoster(ctx); err != nil {
			return 0, err
		}
		if view, _, err = c.session.registry.members(ctx); err != nil {
			return 0, err
		}
	}
	brokers := slices.DeleteFunc(slices.Clone(view), func(m *Member) bool {
		b := roster[m.Node]
		return !m.fit() || b == nil || b.State != catalog.Running || b.Number != m.Incarnation
	})
	p := &plan{brokers: brokers, even: true, stays: func(t *catalog.Topic, partition int32) bool { return c.stays(t, partition, roster, view) }}
	if err := c.store.RefreshCatalog(ctx); err != nil {
		return 0, err
	}
	return due, errors.Join(failure, c.store.Assign(ctx, p.apply))
}

func (c *Cluster) readRoster(ctx context.Context) (catalog.Roster, error) {
	ctx, cancel := context.WithTimeout(ctx, rosterTime)
	defer cancel()
	roster, err := c.store.Brokers(ctx)
	if err != nil {
		c.troubled.Store(clock.Now())
	}
	return roster, err
}

// findDead returns the incarnations to recover, and when to look again. A broker
// that has just had trouble with etcd or the bucket gives the others, which
// probably had the same, one lease to come back.
func (c *Cluster) findDead(roster catalog.Roster, view View) (dead []catalog.Incarnation, due int64) {
	_, began := c.session.state()
	patientUntil := clock.Add(max(began, clock.Add(c.troubled.Load(), bucketCheck.Milliseconds())), c.config.SessionTimeout.Milliseconds())
	due = clock.Never
	for node, b := range roster {
		switch {
		case node == c.Node(), b.Finished(), b.State == catalog.Running && view.Member(node).runs(b):
		case b.State == catalog.Running && patientUntil > clock.Now():
			due = patientUntil
		default:
			dead = append(dead, b.Incarnation)
		}
	}
	return dead, due
}

func (c *Cluster) recoverAll(ctx context.Context, dead []catalog.Incarnation) error {
	errs := make([]error, len(dead))
	var recoveries sync.WaitGroup
	for i, d := range dead {
		recoveries.Go(func() {
			began := time.Now()
			c.config.Logger.Warn("fencing a broker that has lost its lease or the bucket", "node", d.Node)
			if errs[i] = c.store.Recover(ctx, d); errs[i] != nil {
				return
			}
			c.config.Logger.Info("recovered a broker's journal", "node", d.Node, "took", time.Since(began).Round(time.Millisecond))
			c.change(func(self *Member) {
				self.Recovered = withEntry(self.Recovered, d.Node, d.Number)
			})
		})
	}
	recoveries.Wait()
	return errors.Join(errs...)
}

// stays reports whether a partition must wait for an owner that is not fit for more.
func (c *Cluster) stays(t *catalog.Topic, partition int32, roster catalog.Roster, view View) bool {
	owner := t.Owner(partition)
	b, m := roster[owner], view.Member(owner)
	switch {
	case b == nil, m != nil && m.Phase == Leaving:
		return false
	case !b.Finished():
		return true
	case t.Journaled(partition), !roster.Awaited(b.Dir):
		return false
	}
	config, err := c.config.TopicDefaults.Resolve(t.Configs)
	return err != nil || !config.UncleanLeaderElection
}

// Elect gives a partition that waits for a dead broker's disk to a live one, and so
// gives up the records that are only on that disk. Any broker may.
func (c *Cluster) Elect(ctx context.Context, topic uid.ID, partition int32) error {
	if err := c.store.GiveUp(ctx, topic, partition); err != nil {
		return err
	}
	defer c.store.RetryClaims()
	defer c.Announce() // its owner may be a peer that waits already
	return c.store.Assign(ctx, func(topics *catalog.Catalog) {
		c.planFit(func(t *catalog.Topic, p int32) bool { return t.ID != topic || p != partition }).apply(topics)
	})
}

// planFit returns a plan that goes by etcd alone, and evens nothing out.
func (c *Cluster) planFit(stays func(*catalog.Topic, int32) bool) *plan {
	return &plan{brokers: slices.DeleteFunc(slices.Clone(c.View()), func(m *Member) bool { return !m.fit() }), stays: stays}
}
