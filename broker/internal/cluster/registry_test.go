package cluster

import (
	"context"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/firnlog/firn/internal/testkit/etcdtest"
)

// A laggard lets its first transaction time out, and keeps it to land later.
type laggard struct {
	etcdserverpb.KVClient
	late       *etcdserverpb.TxnRequest
	landsFirst bool // just ahead of the next transaction
}

func (l *laggard) Txn(ctx context.Context, req *etcdserverpb.TxnRequest, options ...grpc.CallOption) (*etcdserverpb.TxnResponse, error) {
	if l.late == nil {
		l.late = req
		return nil, context.DeadlineExceeded
	}
	if l.landsFirst {
		if _, err := l.KVClient.Txn(ctx, l.late); err != nil {
			return nil, err
		}
	}
	return l.KVClient.Txn(ctx, req, options...)
}

func TestAWriteThatLandsLateDoesNotUndoALaterOne(t *testing.T) {
	e, ctx := at(etcdtest.Start(t).URL), t.Context()
	client, err := e.dial(ctx)
	expect(t, "error", err, nil)
	defer client.Close()
	r := &registry{e, client}
	lease, err := r.grant(ctx, time.Hour)
	expect(t, "error", err, nil)

	for _, landsFirst := range []bool{false, true} {
		expect(t, "error", r.register(ctx, &Member{Node: 1}, lease), nil)
		network := &laggard{KVClient: clientv3.RetryKVClient(client), landsFirst: landsFirst}
		client.KV = clientv3.NewKVFromKVClient(network, client)
		expect(t, "timed out", r.update(ctx, &Member{Node: 1, Known: 1}, lease) != nil, true)
		expect(t, "error", r.update(ctx, &Member{Node: 1, Known: 2}, lease), nil)
		_, err = network.KVClient.Txn(ctx, network.late)
		expect(t, "error", err, nil)

		view, _, err := r.members(ctx)
		expect(t, "error", err, nil)
		expect(t, "the revision that it knows", view.Member(1).Known, 2)
	}
	expect(t, "error under another lease", r.update(ctx, &Member{Node: 1}, lease+1), errTaken)
}
