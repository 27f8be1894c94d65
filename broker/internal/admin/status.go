package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/cluster"
	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/tiering"
)

// statusMethod describes a broker's own partitions of a topic, or of all if that is empty.
const statusMethod cluster.Method[string, []adminapi.PartitionStatus] = "status"

func (b *Backend) status(_ http.ResponseWriter, r *http.Request) (any, error) {
	name, topics, view := r.URL.Query().Get("topic"), b.store.Catalog(), b.cluster.View()
	if c := callerOf(r); name == "" || !c.guard.Allows(c.Caller, auth.Describe, auth.Topic(name)) {
		if err := c.check(auth.Describe, auth.Cluster); err != nil {
			return nil, err
		}
	}
	if name != "" && topics.Topic(name) == nil {
		return nil, fmt.Errorf("%w %.249q", catalog.ErrUnknownTopic, name)
	}
	s := adminapi.Status{ClusterID: topics.ClusterID.String(), Node: b.cluster.Node(), Controller: view.Controller(), Partitions: []adminapi.PartitionStatus{}}
	s.Brokers = []adminapi.BrokerStatus{}
	if b.cluster.Connected() {
		s.Etcd = "connected"
	} else if !b.cluster.Alone() {
		s.Etcd = "unreachable"
	}

	type place struct {
		node, partition int32
		topic           string
	}
	described := map[place]adminapi.PartitionStatus{}
	ctx, cancel := context.WithTimeout(r.Context(), peerTime)
	defer cancel()
	for _, a := range statusMethod.AskAll(ctx, b.cluster, name) {
		for _, p := range a.Value {
			described[place{a.Node, p.Partition, p.Topic}] = p
		}
	}
	leads := map[int32]int{} // with 0 for a broker that is only waited for
	for _, t := range topics.All() {
		for number := range t.Partitions {
			node := b.cluster.Leader(view, t.ID, number).Node
			if node >= 0 {
				leads[node]++
			} else {
				node = b.cluster.Owner(t, number)
				leads[node] += 0
			}
			if p, ok := described[place{node, number, t.Name}]; ok {
				s.Partitions = append(s.Partitions, p)
			} else if name == "" || name == t.Name {
				s.Partitions = append(s.Partitions, unanswered(view, t, number, node))
			}
		}
	}
	if c := callerOf(r); c.guard.Allows(c.Caller, auth.Describe, auth.Cluster) {
		s.Brokers = describeBrokers(view, leads)
	}
	return s, nil
}

func describeBrokers(view cluster.View, leads map[int32]int) (brokers []adminapi.BrokerStatus) {
	for _, m := range view {
		state := string(m.Phase)
		if m.Ailing {
			state = "no-bucket"
		}
		brokers = append(brokers, adminapi.BrokerStatus{Node: m.Node, Address: m.Address(), Rack: m.Rack, State: state, Leads: leads[m.Node]})
	}
	for node := range leads {
		if view.Member(node) == nil {
			brokers = append(brokers, adminapi.BrokerStatus{Node: node, State: "absent"})
		}
	}
	slices.SortFunc(brokers, func(a, b adminapi.BrokerStatus) int { return int(a.Node) - int(b.Node) })
	return brokers
}

func unserved(t *catalog.Topic, number int32, why string) adminapi.PartitionStatus {
	return adminapi.PartitionStatus{
		Topic: t.Name, Partition: number, ReplicationFactor: t.Factor(number), Durability: durability(t.Journaled(number)), Leader: -1, Blocked: why,
	}
}

func unanswered(view cluster.View, t *catalog.Topic, number, node int32) adminapi.PartitionStatus {
	if view.Member(node) != nil || t.Journaled(number) {
		return unserved(t, number, fmt.Sprintf("it is node %d's, which does not answer for it", node))
	}
	return unserved(t, number, fmt.Sprintf("it waits for the disk of node %d; start that broker, or give up its latest records with an unclean leader election", node))
}

func durability(journaled bool) string {
	if journaled {
		return adminapi.InBucket
	}
	return adminapi.OnDisk
}

func (b *Backend) ownStatus(_ context.Context, name string) (partitions []adminapi.PartitionStatus, _ error) {
	for _, t := range b.store.Catalog().All() {
		for number := int32(0); number < t.Partitions && (name == "" || name == t.Name); number++ {
			switch l, err := b.store.Log(t.ID, number); {
			case errors.Is(err, tiering.ErrNotOwner):
			case err != nil:
				partitions = append(partitions, unserved(t, number, err.Error()))
			default:
				partitions = append(partitions, b.describeLog(l))
			}
		}
	}
	return partitions, nil
}

func (b *Backend) describeLog(l *tiering.Log) adminapi.PartitionStatus {
	o, t := l.Offsets(), l.Topic()
	p := adminapi.PartitionStatus{
		Topic: t.Name, Partition: l.Partition(), ReplicationFactor: t.Factor(l.Partition()), Durability: durability(l.Journaled()), Leader: b.cluster.Node(),
		Offsets: &adminapi.Offsets{Start: o.Start, LocalStart: o.LocalStart, Uploaded: o.Uploaded, End: o.End},
	}
	if kind, err := l.Obstacle(); err != nil {
		p.Blocked = kind + ": " + err.Error()
	}
	for _, holder := range l.AbsentHolders() {
		p.CopiesOn = append(p.CopiesOn, holder.Node)
	}
	return p
}

var errNotANode = errors.New("a node id is a number from 0 up")

func (b *Backend) writeOff(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := callerOf(r).check(auth.Alter, auth.Cluster); err != nil {
		return nil, err
	}
	node, err := strconv.ParseUint(r.PathValue("node"), 10, 31)
	if err != nil {
		return nil, errNotANode
	}
	ctx, cancel := context.WithTimeoutCause(r.Context(), bucketTime, errBucketTime)
	defer cancel()
	return struct{}{}, b.store.WriteOff(ctx, int32(node))
}
