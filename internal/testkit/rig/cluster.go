package rig

import (
	"context"
	"fmt"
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
