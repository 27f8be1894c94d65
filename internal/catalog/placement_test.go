package catalog_test

import (
	"slices"
	"testing"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/uid"
)

const anyone = catalog.NoOwner

func withPartitions(t *testing.T, partitions int32) (*catalog.Catalog, uid.ID) {
	t.Helper()
	c, topic := catalog.New(), catalog.NewTopic("t", partitions, 1, nil)
	wantError(t, c.Create(topic), nil)
	return c, topic.ID
}

func wantFactors(t *testing.T, topic *catalog.Topic, whole int16, each ...int) {
	t.Helper()
	for partition, want := range each {
		if got := topic.Factor(int32(partition)); got != want || topic.Journaled(int32(partition)) != (want > 1) {
			t.Fatalf("partition %d has factor %d, want %d", partition, got, want)
		}
	}
	if topic.ReplicationFactor != whole {
		t.Fatalf("the topic has factor %d, want %d", topic.ReplicationFactor, whole)
	}
}

func TestAssignKeepsOtherOwnersAndEarlierSnapshots(t *testing.T) {
	c, id := withPartitions(t, 2)
	c.Assign(id, map[int32]int32{1: 0})
	wantError(t, c.Grow(id, 3), nil)
	before, revision := c.TopicByID(id), c.Revision
	if before.Owner(0) != catalog.NoOwner || before.Owner(1) != 0 || before.Owner(2) != catalog.NoOwner {
		t.Fatalf("the owners are %v", before.Owners)
	}
	c.Assign(id, map[int32]int32{2: 7, 9: 1})
	if got := c.Topic("t").Owners; !slices.Equal(got, []int32{catalog.NoOwner, 0, 7}) || len(before.Owners) != 2 || c.Revision == revision {
		t.Errorf("the owners are %v, and were %v", got, before.Owners)
	}
}

func TestAssigningATopicThatHasBeenDeletedChangesNothing(t *testing.T) {
	c, id := withPartitions(t, 1)
	wantError(t, c.Delete(id, 1), nil)
	if c.Assign(id, map[int32]int32{0: 1}); len(c.Topics) > 0 {
		t.Error("the topic is back")
	}
	wantError(t, c.SetReplicas(id, nil), catalog.ErrUnknownTopic)
}

func TestATopicTakesTheFactorOnWhichAllItsPartitionsAgree(t *testing.T) {
	c, id := withPartitions(t, 2)
	wantError(t, c.SetReplicas(id, map[int32][]int32{0: {anyone, anyone}}), nil)
	halfway := c.TopicByID(id)
	wantFactors(t, halfway, 1, 2, 1)

	wantError(t, c.SetReplicas(id, map[int32][]int32{1: {3, anyone}}), nil)
	wantError(t, c.Grow(id, 3), nil)
	wantFactors(t, c.TopicByID(id), 2, 2, 2, 2)
	wantFactors(t, halfway, 1, 2, 1)
	if got := c.TopicByID(id).Replicas; len(got) != 1 || got[1][0] != 3 {
		t.Errorf("got %v, want only the list that names a broker", got)
	}
}

func TestAWithdrawnListLeavesThePartitionItsTopicsFactor(t *testing.T) {
	for _, none := range [][]int32{nil, {}} {
		c, id := withPartitions(t, 2)
		wantError(t, c.SetReplicas(id, map[int32][]int32{0: {1, 2, 3}}), nil)
		wantError(t, c.SetReplicas(id, map[int32][]int32{0: none}), nil)
		wantFactors(t, c.TopicByID(id), 1, 1, 1)
	}
}

func TestReplicasOfAPartitionThatDoesNotExistAreRefused(t *testing.T) {
	c, id := withPartitions(t, 2)
	for _, partition := range []int32{-1, 2} {
		wantError(t, c.SetReplicas(id, map[int32][]int32{partition: {1, 2}}), catalog.ErrLimit)
	}
}

func TestInternalTopicsAreJournaledOnceAnyPartitionIsAndStaySo(t *testing.T) {
	c, id := withPartitions(t, 2)
	internal := catalog.NewTopic("offsets", 1, 1, nil)
	internal.Internal = true
	wantError(t, c.Create(internal), nil)
	revision := c.Revision
	if c.JournalInternals(1); c.Revision != revision {
		t.Error("the catalog has changed")
	}

	wantError(t, c.SetReplicas(id, map[int32][]int32{1: {1, 2}}), nil)
	c.JournalInternals(1)
	wantFactors(t, c.Topic("offsets"), 2, 2)
	c.JournalInternals(3)
	wantError(t, c.Delete(id, 1), nil)
	wantError(t, c.SetReplicas(internal.ID, map[int32][]int32{0: {4}}), nil)
	c.JournalInternals(1)
	wantFactors(t, c.Topic("offsets"), 3, 3)
}
