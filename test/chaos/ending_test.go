package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firnlog/firn/test/chaos/internal/history"
)

// readToTheEnd writes a last record to each log, and has fresh consumers and the group reach it.
func (r *round) readToTheEnd(n *nemesis) {
	client := r.client(patient)
	defer client.Close()
	n.await("the end of retention", func() {
		for _, t := range topics {
			r.insist(func(ctx context.Context) error { return alter(ctx, client, t.name, "retention.ms", "-1") })
		}
	})

	var mu sync.Mutex
	var reading sync.WaitGroup
	ends := map[history.Log]int64{}
	for _, l := range allLogs() {
		reading.Go(func() {
			var last *history.Write
			r.insist(func(context.Context) error {
				outcome := make(chan error, 1)
				last = r.send(r.finishing, client, l.Topic, history.Write{Log: l, Key: "last"}, func(err error) { outcome <- err })
				return <-outcome
			})
			mu.Lock()
			ends[l] = last.Offset
			mu.Unlock()
			for _, committed := range []bool{true, false} {
				r.scan(r.finishing, l.Topic, history.Scan{Log: l, Committed: committed, Goal: last.Offset}, last.Offset, 1<<20)
			}
		})
	}
	for _, p := range r.positions() {
		reading.Go(func() { r.insist(func(ctx context.Context) error { return r.lookUpOnce(ctx, client, p) }) })
	}
	n.await("the last readings", reading.Wait)

	n.until("the group to catch up", func() error {
		ctx, cancel := context.WithTimeout(r.finishing, patient)
		defer cancel()
		offsets, err := kadm.NewClient(client).FetchOffsets(ctx, groupName)
		for l, end := range ends {
			if o, _ := offsets.Lookup(l.Topic, l.Partition); o.At <= end && !r.history.Topics[l.Topic].Lossy {
				err = errors.Join(err, fmt.Errorf("it is at offset %d of %s, which ends after %d", o.At, l, end))
			}
		}
		return err
	})
}

// inspect waits until the bucket is sound and has no orphan, and sees that a clean stop keeps it so.
func (r *round) inspect(n *nemesis) {
	check := func() error {
		if result := r.Run("check", "--grace", "0s"); result.Code != 0 {
			return fmt.Errorf("firn check exited %d:\n%s%s", result.Code, result.Stdout, result.Stderr)
		}
		return nil
	}
	n.until("a sound bucket", check)
	for _, b := range r.Brokers {
		b.Leave()
	}
	if err := check(); err != nil {
		r.t.Errorf("after the brokers had stopped, %v", err)
	}
}
