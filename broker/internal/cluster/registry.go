package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firnlog/firn/internal/uid"
)

// errTaken means that another broker's lease holds the node id.
var errTaken = errors.New("another broker has this node id")

// registry is the cluster's keys in etcd: its id, and one for each member. None
// needs to outlive etcd, since every broker writes them again.
type registry struct {
	Etcd
	client *clientv3.Client
}

func (r *registry) memberKey(node int32) string { return r.membersPrefix() + strconv.Itoa(int(node)) }

// clusterID returns the id of the cluster that uses these keys, or zero.
func (r *registry) clusterID(ctx context.Context) (id uid.ID, err error) {
	ctx, cancel := context.WithTimeout(ctx, etcdTime)
	defer cancel()
	resp, err := r.client.Get(ctx, r.clusterKey())
	if err != nil || len(resp.Kvs) == 0 {
		return id, r.explain(err)
	}
	if id.UnmarshalText(resp.Kvs[0].Value) != nil {
		return id, fmt.Errorf("%s has something other than a cluster's id in %s; choose another --etcd-prefix", r, r.clusterKey())
	}
	return id, nil
}

// bind makes the keys a cluster's, unless they are another's, and returns whose they are.
func (r *registry) bind(ctx context.Context, id uid.ID) (uid.ID, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdTime)
	defer cancel()
	key := r.clusterKey()
	if _, err := r.client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).Then(clientv3.OpPut(key, id.String())).Commit(); err != nil {
		return id, r.explain(err)
	}
	return r.clusterID(ctx)
}

// members returns the members as they are now, and etcd's revision.
func (r *registry) members(ctx context.Context) (View, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdTime)
	defer cancel()
	resp, err := r.client.Get(ctx, r.membersPrefix(), clientv3.WithPrefix())
	if err != nil {
		return nil, 0, r.explain(err)
	}
	var members []*Member
	for _, kv := range resp.Kvs {
		if m := r.decode(kv); m != nil {
			members = append(members, m)
		}
	}
	return newView(members), resp.Header.Revision, nil
}

// decode returns nil for a key that is not a member's.
func (r *registry) decode(kv *mvccpb.KeyValue) *Member {
	m := &Member{lease: clientv3.LeaseID(kv.Lease), since: kv.CreateRevision}
	if json.Unmarshal(kv.Value, m) != nil || string(kv.Key) != r.memberKey(m.Node) {
		return nil
	}
	return m
}

func (r *registry) grant(ctx context.Context, ttl time.Duration) (clientv3.LeaseID, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdTime)
	defer cancel()
	resp, err := r.client.Grant(ctx, int64((ttl+time.Second-1)/time.Second))
	if err != nil {
		return 0, r.explain(err)
	}
	return resp.ID, nil
}

// register writes a member's key under a new lease, if the key is free or its own.
// It keeps its place in the election if so.
func (r *registry) register(ctx context.Context, m *Member, lease clientv3.LeaseID) error {
	ctx, cancel := context.WithTimeout(ctx, etcdTime)
	defer cancel()
	key := r.memberKey(m.Node)
	resp, err := r.client.Get(ctx, key)
	if err != nil {
		return r.explain(err)
	}
	var revision int64
	for _, kv := range resp.Kvs {
		if holder := r.decode(kv); holder != nil && holder.Run != m.Run {
			return errTaken
		}
		revision = kv.ModRevision
	}
	return r.put(ctx, m, lease, clientv3.Compare(clientv3.ModRevision(key), "=", revision))
}

// update writes a member's key, if its lease still holds that. A write that has timed
// out may land yet, so each names the revision that it replaces, and cannot undo a later one.
func (r *registry) update(ctx context.Context, m *Member, lease clientv3.LeaseID) error {
	ctx, cancel := context.WithTimeout(ctx, etcdTime)
	defer cancel()
	key := r.memberKey(m.Node)
	for {
		resp, err := r.client.Get(ctx, key)
		if err != nil {
			return r.explain(err)
		}
		if len(resp.Kvs) == 0 {
			return errLeaseLost
		}
		if clientv3.LeaseID(resp.Kvs[0].Lease) != lease {
			return errTaken
		}
		err = r.put(ctx, m, lease, clientv3.Compare(clientv3.ModRevision(key), "=", resp.Kvs[0].ModRevision))
		if !errors.Is(err, errTaken) {
			return err
		}
	}
}

func (r *registry) put(ctx context.Context, m *Member, lease clientv3.LeaseID, condition clientv3.Cmp) error {
	value, err := json.Marshal(m)
	if err != nil {
		return err
	}
	resp, err := r.client.Txn(ctx).If(condition).Then(clientv3.OpPut(r.memberKey(m.Node), string(value), clientv3.WithLease(lease))).Commit()
	if err == nil && !resp.Succeeded {
		return errTaken
	}
	return r.explain(err)
}

// leaseOf returns how long the lease that holds a node id lasts.
func (r *registry) leaseOf(ctx context.Context, node int32) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, etcdTime)
	defer cancel()
	if resp, err := r.client.Get(ctx, r.memberKey(node)); err == nil && len(resp.Kvs) > 0 {
		if lease, err := r.client.TimeToLive(ctx, clientv3.LeaseID(resp.Kvs[0].Lease)); err == nil {
			return time.Duration(max(lease.GrantedTTL, lease.TTL)) * time.Second
		}
	}
	return 0
}

// overdue reports whether a lease has run for half its time, and so has missed a
// renewal or is about to. etcd counts in whole seconds.
func (r *registry) overdue(ctx context.Context, lease clientv3.LeaseID) bool {
	ctx, cancel := context.WithTimeout(ctx, etcdTime)
	defer cancel()
	resp, err := r.client.TimeToLive(ctx, lease)
	return err == nil && resp.TTL >= 0 && 2*resp.TTL < resp.GrantedTTL
}

// revoke ends a lease. If that fails, it runs out.
func (r *registry) revoke(ctx context.Context, lease clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = r.client.Revoke(ctx, lease)
}

func (r *registry) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", r, err)
}
