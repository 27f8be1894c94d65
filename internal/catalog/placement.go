package catalog

import (
	"fmt"
	"maps"
	"slices"

	"github.com/firnlog/firn/internal/uid"
)

// NoOwner stands for the broker of a partition that has not been given one.
const NoOwner int32 = -1

// Owner returns the broker of a cluster that is to serve a partition.
func (t *Topic) Owner(partition int32) int32 {
	if int(partition) < len(t.Owners) {
		return t.Owners[partition]
	}
	return NoOwner
}

// Factor returns a partition's replication factor.
func (t *Topic) Factor(partition int32) int {
	if replicas := t.Replicas[partition]; replicas != nil && !t.Internal {
		return len(replicas)
	}
	return int(t.ReplicationFactor)
}

// Journaled reports whether a partition's records are to be in the bucket before
// they are acknowledged.
func (t *Topic) Journaled(partition int32) bool { return t.Factor(partition) > 1 }

func (t *Topic) anyJournaled() bool {
	for partition := range t.Replicas {
		if t.Journaled(partition) {
			return true
		}
	}
	return t.ReplicationFactor > 1
}

// Assign gives some of a topic's partitions their owners, unless it has been deleted.
func (c *Catalog) Assign(id uid.ID, owners map[int32]int32) {
	old := c.byID[id]
	if old == nil {
		return
	}
	t := *old
	t.Owners = make([]int32, t.Partitions)
	for partition := range t.Partitions {
		owner, ok := owners[partition]
		if !ok {
			owner = old.Owner(partition)
		}
		t.Owners[partition] = owner
	}
	c.put(&t)
}

// SetReplicas records the brokers that an operator wants for some partitions. An
// empty list withdraws the wish, and NoOwner in a list leaves that place open. The
// length of a list is its partition's replication factor, and the topic's once
// all partitions agree.
func (c *Catalog) SetReplicas(id uid.ID, replicas map[int32][]int32) error {
	old := c.byID[id]
	if old == nil {
		return fmt.Errorf("%w: id %s", ErrUnknownTopic, id)
	}
	for partition := range replicas {
		if partition < 0 || partition >= old.Partitions {
			return fmt.Errorf("%w: %s has no partition %d", ErrLimit, old.Name, partition)
		}
	}
	t := *old
	t.Replicas = map[int32][]int32{}
	maps.Copy(t.Replicas, old.Replicas)
	maps.Copy(t.Replicas, replicas)
	maps.DeleteFunc(t.Replicas, func(_ int32, list []int32) bool { return len(list) == 0 })

	factor, agreed := t.Factor(0), true
	for partition := range t.Partitions {
		agreed = agreed && t.Factor(partition) == factor
	}
	if agreed {
		t.ReplicationFactor = int16(factor)
	}
	maps.DeleteFunc(t.Replicas, func(_ int32, list []int32) bool {
		return slices.Max(list) == NoOwner && (t.Internal || len(list) == int(t.ReplicationFactor))
	})
	c.put(&t)
	return nil
}

// JournalInternals raises the replication factor of the internal topics to at
// least factor, and to 2 if any topic is journaled: a record that survives its
// disk is of little use if its group's offsets and its transaction do not.
func (c *Catalog) JournalInternals(factor int16) {
	if slices.ContainsFunc(c.Topics, (*Topic).anyJournaled) {
		factor = max(factor, 2)
	}
	for _, old := range c.Topics {
		if old.Internal && old.ReplicationFactor < factor {
			t := *old
			t.ReplicationFactor = factor
			c.put(&t)
		}
	}
}
