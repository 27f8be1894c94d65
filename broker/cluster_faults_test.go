package broker

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/journal"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/vfs"
	"github.com/firnlog/firn/internal/vfs/memfs"
)

func TestAPartitionThatADeadBrokerNeverHadDoesNotWaitForIt(t *testing.T) {
	c := startCluster(t, 2)
	c.place("t", 1).produce("t", 0, batchOf("a"))
	dead := c.nodes[2].store.Self()
	c.crash(2)
	topic := c.nodes[1].store.Catalog().Topic("t")
	expectEqual(t, "error", c.nodes[1].store.Assign(patient(t), func(topics *catalog.Catalog) {
		_ = topics.SetReplicas(topic.ID, map[int32][]int32{0: {2}})
		topics.Assign(topic.ID, map[int32]int32{0: 2})
	}), nil)
	eventually(t, "it is released", func() bool { return len(c.nodes[1].store.Logs()) == 0 })

	expectEqual(t, "error", c.nodes[1].store.Recover(patient(t), dead), nil)
	c.endLease(2)
	expectEqual(t, "values", c.leader("t").readAll("t"), []string{"a"})
}

func TestASlowRecoveryHoldsUpNoMove(t *testing.T) {
	c := startCluster(t, 1, shortLease) // which is how long it is patient
	c.start(c.config(2, longLease))
	c.place("t", 2, -1).produce("t", 0, batchOf("a"))
	reading := newLatch(t)
	c.nodes[1].fakeBucket().Intercept(func(ctx context.Context, r fakebucket.Request, do func() error) error {
		if r.Op == fakebucket.ReadAt && strings.HasPrefix(r.Key, journal.NodePrefix(2)) {
			return errors.Join(reading.wait(ctx), do())
		}
		return do()
	})
	c.nodes[1].create("wide", 4)
	c.crash(2)
	c.endLease(2)
	<-reading.reached
	c.nodes[3] = startWith(t, c.config(3, longLease))
	eventually(t, "the newcomer has a partition", func() bool { return len(c.nodes[3].store.Logs()) > 0 })
}

func TestACopyOfARunningBrokersDirectoryIsRefused(t *testing.T) {
	c := startCluster(t, 1)
	check := c.undisturbed()
	original, twin := c.nodes[1].config, c.config(2)
	identity, err := vfs.ReadFile(original.fs, original.DataDir+"/identity", 1<<10)
	expectEqual(t, "error", err, nil)
	twin.fs = memfs.New()
	expectEqual(t, "error", errors.Join(vfs.MkdirAll(twin.fs, twin.DataDir), vfs.ReplaceFile(twin.fs, twin.DataDir+"/identity", identity)), nil)
	expectRefusal(t, twin, "a copy of that of node 1")
	check()
}

func TestABrokerThatLosesTheBucketWhileItJoinsSaysSo(t *testing.T) {
	c := startCluster(t, 1)
	joiner, cut := c.config(2, shortLease), newLatch(t)
	joiner.bucket.(*fakebucket.Bucket).Intercept(func(ctx context.Context, r fakebucket.Request, do func() error) error {
		select {
		case <-cut.reached:
		default:
			if r.Op != fakebucket.Put || r.Key != "brokers/2" {
				return do()
			}
		}
		return cut.wait(ctx)
	})
	ctx, cancel := context.WithCancel(t.Context())
	started := make(chan error)
	go func() { _, err := Start(ctx, joiner); started <- err }()
	defer func() { cancel(); <-started }()
	eventually(t, "its peer knows", func() bool { m := c.nodes[1].cluster.View().Member(2); return m != nil && m.Ailing })
}

func TestReassigningWhatMetadataListsKeepsTheFactor(t *testing.T) {
	b := start(t)
	topic := newTopic("t", 1)
	topic.ReplicationFactor = 2
	expectCode(t, b.createdAs(topic), nil)
	req := reassignRequest("t", 0, 1)
	for _, req.AllowReplicationFactorChange = range []bool{false, true} {
		expectCode(t, b.reassign(req).ErrorCode, nil)
		expectEqual(t, "factor", b.status("t").Partitions[0].ReplicationFactor, 2)
	}
	req = reassignRequest("t", 0, -1)
	req.AllowReplicationFactorChange = false
	expectCode(t, b.reassign(req).ErrorCode, kerr.InvalidReplicationFactor)
}
