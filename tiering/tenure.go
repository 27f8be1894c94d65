package tiering

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/internal/uid"
	"github.com/firnlog/firn/localstore"
)

const (
	// tenureCheck is how often a broker looks whether it has been replaced.
	tenureCheck = 2 * time.Second
	// maxRetired bounds a broker record. A directory that has dropped off the
	// list counts as a new disk, and is wiped.
	maxRetired = 1000
)

// tenure is one broker's hold on the bucket. It keeps a second broker from
// starting by mistake; the manifests' epochs keep it from doing harm.
type tenure struct {
	self   catalog.Incarnation
	record *catalog.BrokerRegister

	watch    *task.Task
	replaced chan struct{}
}

type brokerRecords = map[int32]*catalog.BrokerRegister

// beginTenure records this broker as the one that runs. It changes nothing in
// the bucket if it refuses.
func beginTenure(ctx context.Context, c Config, dir *localstore.Dir, cluster *catalog.Catalog) (*tenure, error) {
	brokers, err := catalog.OpenBrokers(ctx, c.Bucket)
	if err != nil {
		return nil, err
	}
	if len(brokers) == 0 && len(cluster.Topics) > 0 && !c.TakeOver {
		return nil, fmt.Errorf("%s has topics but no record of its last broker; start that broker's data directory with --take-over", c.Bucket)
	}
	self, err := nextIncarnation(c, dir.Identity(), len(dir.Heads()) == 0, brokers)
	if err != nil {
		return nil, err
	}
	if err := vetHeads(c, dir, cluster, self, brokers); err != nil {
		return nil, err
	}
	// The disk goes first, so that it is never older than its record.
	if err := dir.SetIdentity(localstore.Identity{ID: self.Dir, Cluster: cluster.ClusterID, Incarnation: self.Number}); err != nil {
		return nil, err
	}
	if brokers[c.NodeID] == nil {
		brokers[c.NodeID] = catalog.NewBroker(c.Bucket, c.NodeID)
	}
	t := &tenure{self: self, record: brokers[c.NodeID], replaced: make(chan struct{})}
	if err := t.announce(ctx, c, brokers); err != nil {
		t.record.Close()
		return nil, err
	}
	return t, nil
}

// nextIncarnation decides whether a data directory may use the bucket, and as what.
func nextIncarnation(c Config, disk localstore.Identity, empty bool, brokers brokerRecords) (catalog.Incarnation, error) {
	self := catalog.Incarnation{Node: c.NodeID, Number: disk.Incarnation + 1}
	named, outdated := len(brokers) == 0, false
	// The last start may have died while writing its record, which may still land.
	unannounced := empty && disk.Incarnation > 0
	for _, r := range brokers {
		b := r.Load()
		if slices.Contains(b.Retired, disk.ID) {
			return self, fmt.Errorf("%w: another broker took %s over from %s, whose offsets may since have been used again; start with an empty --data-dir",
				ErrReplaced, c.Bucket, c.DataDir)
		}
		if b.Dir == disk.ID {
			named, outdated = true, outdated || b.Number > disk.Incarnation
		}
		unannounced = unannounced && b.Number < disk.Incarnation
		self.Number = max(self.Number, b.Number+1)
	}
	// An old copy of a directory, or one that another has followed, is another disk.
	if self.Dir = disk.ID; !named && !unannounced || outdated {
		self.Dir = uid.New()
	}
	for _, r := range brokers {
		if b := r.Load(); b.State == catalog.Running && b.Dir != self.Dir && !c.TakeOver {
			return self, fmt.Errorf("%s is in use by node %d on another data directory, which is running or did not stop cleanly; "+
				"stop that broker with SIGTERM, or add --take-over to give up the records that it has not uploaded", c.Bucket, b.Node)
		}
	}
	return self, nil
}

// vetHeads wipes a directory that counts as a new disk. It refuses one that knows
// more than the bucket, which must then have been put back to an earlier state.
func vetHeads(c Config, dir *localstore.Dir, cluster *catalog.Catalog, self catalog.Incarnation, brokers brokerRecords) error {
	disk := dir.Identity()
	followed := slices.ContainsFunc(slices.Collect(maps.Values(brokers)), func(r *catalog.BrokerRegister) bool { return r.Load().Number > disk.Incarnation })
	for _, head := range dir.Heads() {
		// A head whose own record is damaged has no id, and stops only its partition.
		known := head.TopicID.IsZero() || cluster.TopicByID(head.TopicID) != nil || cluster.IsDeleted(head.TopicID)
		switch {
		case self.Dir == disk.ID && known:
		case self.Dir != disk.ID && followed:
			if err := dir.RemoveHead(head.Name); err != nil {
				return err
			}
		default:
			return fmt.Errorf("%s holds %s, which %s does not know of; restore the bucket's latest catalog and broker record, or move that directory away to give it up",
				c.DataDir, head.Name, c.Bucket)
		}
	}
	return nil
}

// announce writes this node's record, and then ends the others that are running.
// Of two brokers that start at once under different node ids, each writes its
// own record before it reads the other's again, so at least one gives way.
func (t *tenure) announce(ctx context.Context, c Config, brokers brokerRecords) error {
	before := t.record.Load()
	err := succeed(ctx, t.record, t.self.Dir, func(b *catalog.Broker) { b.Incarnation, b.State = t.self, catalog.Running })
	if err != nil {
		return err
	}
	for node, r := range brokers {
		if node != t.self.Node && r.Load().State == catalog.Running {
			err := succeed(ctx, r, t.self.Dir, func(b *catalog.Broker) { b.State = catalog.Replaced })
			if r.Close(); err != nil {
				return err
			}
		}
	}

	if brokers, err = catalog.OpenBrokers(ctx, c.Bucket); err != nil {
		return err
	}
	for node, r := range brokers {
		if node != t.self.Node && r.Load().State == catalog.Running {
			return errors.Join(errRace, t.setState(ctx, before.State))
		}
	}
	return nil
}

var errRace = errors.New("another broker is starting on the same bucket; run only one")

// succeed edits a record on behalf of the directory that follows it. If the
// record was running on another, that one is retired.
func succeed(ctx context.Context, r *catalog.BrokerRegister, dir uid.ID, edit func(*catalog.Broker)) error {
	judged := r.Load()
	return r.Edit(ctx, func(b *catalog.Broker) error {
		if b.Incarnation != judged.Incarnation {
			return errRace
		}
		if b.State == catalog.Running && b.Dir != dir {
			b.Retired = append(b.Retired, b.Dir)
			b.Retired = b.Retired[max(len(b.Retired)-maxRetired, 0):]
		}
		edit(b)
		return nil
	})
}

// mayClaim reports whether the last owner in a manifest is done with it. Every
// earlier broker is: the tenure began only because it had stopped with nothing
// left on its disk, had this same disk, or was given up. So the question is
// whether the owner may be a later one.
func (t *tenure) mayClaim(ctx context.Context, m *Manifest) error {
	if m.Deleted {
		return fmt.Errorf("%w: its manifest is marked deleted", ErrStopped)
	}
	if !m.Released {
		if err := t.record.Refresh(ctx); err != nil {
			return err
		}
	}
	return t.check()
}

// guard calls lost, once, if another broker takes the bucket.
func (t *tenure) guard(c Config, lost func(error)) {
	t.watch = task.New(task.Logged(c.Logger, "broker record", func(ctx context.Context) (int64, error) {
		// It reads for itself, so that no hung request can hide a takeover for long.
		ctx, cancel := context.WithTimeout(ctx, 2*tenureCheck)
		defer cancel()
		b, err := catalog.ReadBroker(ctx, c.Bucket, t.self.Node)
		if err != nil {
			return 0, err
		}
		if err := t.holds(b); err != nil {
			lost(err)
			close(t.replaced)
			return clock.Never, nil
		}
		return clock.After(tenureCheck), nil
	}))
	t.watch.Wake()
}

var errTakenOver = fmt.Errorf("%w: another broker has taken over the bucket", ErrReplaced)

func (t *tenure) check() error {
	select {
	case <-t.replaced:
		return errTakenOver
	default:
		return t.holds(t.record.Load())
	}
}

func (t *tenure) holds(b *catalog.Broker) error {
	if b.Incarnation != t.self || b.State == catalog.Replaced {
		return errTakenOver
	}
	return nil
}

func (t *tenure) setState(ctx context.Context, state catalog.BrokerState) error {
	return t.record.Edit(ctx, func(b *catalog.Broker) error {
		err := t.holds(b)
		b.State = state
		return err
	})
}

func (t *tenure) close() {
	if t.watch != nil {
		t.watch.Stop()
	}
	t.record.Close()
}
