package tiering

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/journal"
	"github.com/firnlog/firn/internal/storage/localstore"
	"github.com/firnlog/firn/internal/uid"
)

// maxRetired bounds each list of directories in a broker record. One that has
// dropped off counts as a new disk, and is wiped.
const maxRetired = 1000

var errRace = errors.New("another broker is starting on the same bucket; run only one, or give each --etcd and its own --node-id")

// An admission decides whether a data directory may use the bucket, and as what.
type admission struct {
	*node
	disk   localstore.Identity
	roster catalog.Roster
	self   catalog.Incarnation
}

// beginTenure records this broker as the one that runs under its node id. It
// changes nothing in the bucket if it refuses.
func beginTenure(ctx context.Context, n *node) (*tenure, error) {
	roster, err := catalog.ReadRoster(ctx, n.Bucket)
	if err != nil {
		return nil, err
	}
	cluster := n.catalog.Load()
	if len(roster) == 0 && len(cluster.Topics) > 0 && !n.TakeOver {
		return nil, fmt.Errorf("%s has topics but no record of its last broker; start that broker's data directory with --take-over", n.Bucket)
	}
	a := &admission{node: n, disk: n.dir.Identity(), roster: roster}
	if err := a.identify(ctx); err != nil {
		return nil, err
	}
	if err := a.checkRivals(); err != nil {
		return nil, err
	}
	if err := a.vetHeads(cluster); err != nil {
		return nil, err
	}
	// The disk goes first, so that it is never older than its record.
	if err := n.dir.SetIdentity(localstore.Identity{ID: a.self.Dir, Cluster: cluster.ClusterID, Incarnation: a.self.Number}); err != nil {
		return nil, err
	}
	record, err := a.announce(ctx)
	if err != nil {
		return nil, err
	}
	t := newTenure(a.self, record)
	if err := a.succeedOthers(ctx, t); err != nil {
		t.close()
		return nil, err
	}
	t.began = clock.Steady()
	return t, nil
}

// identify chooses the incarnation.
func (a *admission) identify(ctx context.Context) error {
	a.self = catalog.Incarnation{Node: a.NodeID, Number: a.disk.Incarnation + 1, Dir: a.disk.ID}
	named, outdated := len(a.roster) == 0, false
	// The last start may have died while writing its record, which may still land.
	unannounced := len(a.dir.Heads()) == 0 && a.disk.Incarnation > 0
	for _, b := range a.roster {
		if slices.Contains(b.Retired, a.disk.ID) {
			return fmt.Errorf("%w: another broker took %s over from %s, whose offsets may since have been used again; start with an empty --data-dir",
				ErrRetired, a.Bucket, a.DataDir)
		}
		for _, i := range append(slices.Clone(b.Awaited), b.Incarnation) {
			if i.Dir == a.disk.ID {
				named, outdated = true, outdated || i.Number > a.disk.Incarnation
			}
		}
		unannounced = unannounced && (b.Number < a.disk.Incarnation || a.isPeer(b))
		a.self.Number = max(a.self.Number, b.Number+1)
	}
	// An old copy of a directory, or one that another has followed, is another disk.
	if !named && !unannounced || outdated {
		a.self.Dir = uid.New()
	}
	if a.roster[a.NodeID] != nil {
		return nil
	}
	// A record may have been lost, and its journals' numbers must not be used again.
	for object, err := range a.Bucket.List(ctx, journal.NodePrefix(a.NodeID)) {
		if err != nil {
			return err
		}
		if name, ok := journal.ParseKey(object.Key); ok {
			a.self.Number = max(a.self.Number, name.Incarnation+1)
		}
	}
	return nil
}

// isPeer reports whether a record is that of a broker which may run beside this one.
func (a *admission) isPeer(b *catalog.Broker) bool {
	return a.clustered() && b.Address != "" && b.Node != a.NodeID
}

// checkRivals refuses to start beside a directory that may hold records, unless
// both belong to a cluster, where each partition waits for its own disk.
func (a *admission) checkRivals() error {
	for _, node := range slices.Sorted(maps.Keys(a.roster)) {
		b := a.roster[node]
		switch rival := slices.ContainsFunc(b.Unclean(), func(i catalog.Incarnation) bool { return i.Dir != a.self.Dir }); {
		case !rival, a.TakeOver, a.clustered() && b.Address != "":
		case b.Address != "":
			return fmt.Errorf("%s is in use by a cluster, whose node %d is running or did not stop cleanly; "+
				"add --etcd to join it, or --take-over to end it and give up the records that are only on its disks", a.Bucket, b.Node)
		default:
			return fmt.Errorf("%s is in use by node %d on another data directory, which is running or did not stop cleanly; "+
				"stop that broker with SIGTERM, or add --take-over to give up the records that it has not uploaded", a.Bucket, b.Node)
		}
	}
	return nil
}

// vetHeads removes the heads of deleted topics, and wipes a directory that counts as a
// new disk. It refuses one that knows more than the bucket, which must then have been
// put back to an earlier state.
func (a *admission) vetHeads(cluster *catalog.Catalog) error {
	var followed, writtenOff bool
	for _, b := range a.roster {
		followed, writtenOff = followed || b.Number > a.disk.Incarnation, writtenOff || slices.Contains(b.WrittenOff, a.disk.ID)
	}
	for _, head := range a.dir.Heads() {
		// A head whose own record is damaged has no id, and stops only its partition.
		live := head.TopicID.IsZero() || cluster.TopicByID(head.TopicID) != nil
		switch same := a.self.Dir == a.disk.ID; {
		case same && live:
		case !same && followed,
			same && cluster.IsDeleted(head.TopicID),              // now, since the mark may not last until the logs are opened
			writtenOff, followed && !a.roster.Awaited(a.disk.ID): // the mark of a deleted topic did not wait for it
			if err := a.dir.RemoveHead(head.Name); err != nil {
				return err
			}
		default:
			return fmt.Errorf("%s holds %s, which %s does not know of; restore the bucket's latest catalog and broker record, or move that directory away to give it up",
				a.DataDir, head.Name, a.Bucket)
		}
	}
	return nil
}

// announce writes this node's record, once its last incarnation is finished.
func (a *admission) announce(ctx context.Context) (*catalog.BrokerRegister, error) {
	return a.succeed(ctx, a.NodeID, true, func(b *catalog.Broker, awaited []catalog.Incarnation) {
		if b.Dir != a.self.Dir {
			b.Tidied, b.Kept, b.Purged = 0, nil, 0
		}
		b.Incarnation, b.State, b.Address = a.self, catalog.Running, a.Address
		b.Journal, b.Empty, b.Awaited = catalog.Journal{}, false, awaited
	})
}

// succeedOthers ends the brokers that this one replaces under other node ids. Of
// two that start at once and may not run together, each has written its own
// record before it reads the other's again, so at least one gives way.
func (a *admission) succeedOthers(ctx context.Context, t *tenure) error {
	for _, node := range slices.Sorted(maps.Keys(a.roster)) {
		b := a.roster[node]
		ends := b.Dir == a.self.Dir || !a.isPeer(b)
		mentioned := slices.ContainsFunc(b.Unclean(), func(i catalog.Incarnation) bool { return i.Dir == a.self.Dir })
		if node == a.NodeID || !mentioned && (!ends || len(b.Unclean()) == 0) {
			continue
		}
		r, err := a.succeed(ctx, node, ends, func(b *catalog.Broker, awaited []catalog.Incarnation) {
			b.Awaited = slices.DeleteFunc(awaited, func(i catalog.Incarnation) bool { return i == b.Incarnation })
			if b.Dir == a.self.Dir { // which this node's record now speaks for
				b.State, b.Dir, b.Address = catalog.Stopped, uid.ID{}, ""
			}
		})
		if err != nil {
			return err
		}
		r.Close()
	}

	roster, err := catalog.ReadRoster(ctx, a.Bucket)
	if err != nil {
		return err
	}
	for node, b := range roster {
		if node != a.NodeID && b.State == catalog.Running && !a.isPeer(b) {
			state := catalog.Stopped
			if a.roster.Awaited(a.self.Dir) {
				state = catalog.Drained
			}
			return errors.Join(errRace, t.edit(ctx, func(b *catalog.Broker) error {
				b.State = state
				return nil
			}))
		}
	}
	return nil
}

// succeed edits a node's record, after recovering its incarnation if ends is set.
// edit gets the record's unclean directories, less this one and those given up.
func (a *admission) succeed(ctx context.Context, node int32, ends bool, edit func(*catalog.Broker, []catalog.Incarnation)) (r *catalog.BrokerRegister, err error) {
	judged := a.roster[node]
	if judged == nil {
		r = catalog.NewBroker(a.Bucket, node)
		judged = r.Load()
	} else {
		if ends && !judged.Finished() {
			if err := a.recover(ctx, judged.Incarnation, a.TakeOver); err != nil {
				return nil, err
			}
		}
		if r, err = catalog.OpenBroker(ctx, a.Bucket, node); err != nil {
			return nil, err
		}
	}
	err = r.Edit(ctx, func(b *catalog.Broker) error {
		if b.Incarnation != judged.Incarnation {
			return errRace
		}
		awaited := slices.DeleteFunc(slices.Clone(b.Unclean()), func(i catalog.Incarnation) bool { return i.Dir == a.self.Dir })
		if a.TakeOver && !a.isPeer(b) {
			for _, i := range awaited {
				b.Retired = append(b.Retired, i.Dir)
			}
			awaited = nil
		}
		b.Retired = last(b.Retired, maxRetired)
		b.WrittenOff = slices.DeleteFunc(b.WrittenOff, func(dir uid.ID) bool { return dir == a.self.Dir })
		edit(b, last(awaited, maxRetired))
		return nil
	})
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// last returns the last n items, or all if there are no more.
func last[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }
