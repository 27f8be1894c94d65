package rig

import (
	"context"
	"fmt"
	"slices"
	"testing/synctest"

	"github.com/firnlog/firn/internal/catalog"
)

// solitary is a cluster without etcd or a controller. A new partition goes to the
// broker that creates it, and the scenario does the rest.
type solitary int32

func (node solitary) Place(c *catalog.Catalog) {
	for _, t := range c.All() {
		owners := map[int32]int32{}
		for partition := range t.Partitions {
			if t.Owner(partition) == catalog.NoOwner {
				owners[partition] = int32(node)
			}
		}
		if len(owners) > 0 {
			c.Assign(t.ID, owners)
		}
	}
}

func (solitary) Spread(context.Context, int64) {}

// Join makes the rig a node of a cluster from its next start on, and returns it.
// It learns of its peers' changes to the catalog only through Follow.
func (r *Rig) Join(node int32) *Rig {
	r.Config.NodeID, r.Config.Cluster, r.Config.Address = node, solitary(node), fmt.Sprintf("node%d:9092", node)
	return r
}

// Follow reads the catalog, and waits until the rig is at rest.
func (r *Rig) Follow() {
	r.T.Helper()
	r.Must(r.Store.RefreshCatalog(r.Context()))
	r.Store.RetryClaims()
	synctest.Wait()
}

// JournaledTopic is Topic with a replication factor of 2.
func (r *Rig) JournaledTopic(name string, configs ...string) Partition {
	r.T.Helper()
	return r.createTopic(name, 2, configs)
}

// Assign gives the partition to a node, as a controller would.
func (p Partition) Assign(node int32) {
	p.r.T.Helper()
	id := p.entry().ID
	p.r.Must(p.r.Store.Assign(p.r.Context(), func(c *catalog.Catalog) { c.Assign(id, map[int32]int32{0: node}) }))
	synctest.Wait()
}

// StartCluster starts the rig as node 1, and returns a peer that runs as node 2.
func (r *Rig) StartCluster() *Rig {
	r.T.Helper()
	peer := r.Peer().Join(2)
	r.Join(1).Start()
	peer.Start()
	return peer
}

// Recover fences and drains an incarnation, and waits for the claims that follow.
func (r *Rig) Recover(dead catalog.Incarnation) {
	r.T.Helper()
	r.Must(r.Store.Recover(r.Context(), dead))
	r.Follow()
}

// Kill is Crash that returns the incarnation that it ended.
func (r *Rig) Kill() catalog.Incarnation {
	self := r.Store.Self()
	r.Crash()
	return self
}

// Heir crashes the rig, and starts another machine with an empty disk in its place.
func (r *Rig) Heir() *Rig {
	r.T.Helper()
	r.Crash()
	heir := r.Peer()
	heir.Config = r.Config
	heir.Config.TakeOver = true
	heir.Start()
	heir.Config.TakeOver = false
	return heir
}

// Record returns a node's broker record.
func (r *Rig) Record(node int32) *catalog.Broker {
	r.T.Helper()
	b, err := catalog.ReadBroker(r.Context(), r.Bucket.Client(), node)
	r.Must(err)
	return b
}

// TrySetFactor changes the replication factor.
func (p Partition) TrySetFactor(ctx context.Context, factor int) error {
	return p.r.Store.SetReplicas(ctx, p.entry().ID, map[int32][]int32{0: slices.Repeat([]int32{catalog.NoOwner}, factor)})
}

// SetFactor is TrySetFactor that must succeed.
func (p Partition) SetFactor(factor int) {
	p.r.T.Helper()
	p.r.Must(p.TrySetFactor(p.r.Context(), factor))
	synctest.Wait()
}
