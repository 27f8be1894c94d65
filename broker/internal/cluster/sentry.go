package cluster

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/firnlog/firn/broker/internal/peer"
	"github.com/firnlog/firn/internal/clock"
)

// sentryRounds is how often in a lease a broker looks for killed brokers.
const sentryRounds = 10

// endDeadLeases ends the lease of a broker that is late in renewing it, and whose port
// refuses connections. Its machine is up and its process is not, so there is nothing
// to wait for. Clients look for a new leader only every few seconds, and a failover
// that just misses one look costs them another.
//
// The controller watches all the others, and the broker that would follow it watches it.
func (c *Cluster) endDeadLeases(ctx context.Context) (int64, error) {
	for _, m := range c.View().watchedBy(c.Node()) {
		// One that is leaving closes its port before its last uploads.
		if c.Connected() && m.Phase == Serving && c.registry.overdue(ctx, m.lease) && refuses(ctx, m.Address()) {
			c.config.Logger.Warn("a broker's process has gone, so its lease is ended early", "node", m.Node)
			c.registry.revoke(ctx, m.lease)
		}
	}
	return clock.After(c.config.SessionTimeout / sentryRounds), nil
}

func (v View) watchedBy(node int32) View {
	controller := v.Controller()
	others := slices.DeleteFunc(slices.Clone(v), func(m *Member) bool { return m.Node == controller })
	switch {
	case node == controller:
		return others
	case node == others.Controller():
		return View{v.Member(controller)}
	}
	return nil
}

func refuses(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := peer.Dial(ctx, address)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
