package statelog

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/testkit/rig"
	"github.com/firnlog/firn/internal/vfs/memfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const timeout = 5 * time.Second

var errDisk = errors.New("input/output error")

// table is a machine of keys and values, with an alarm that answers a caller.
type table struct {
	values  map[string]string
	alarm   int64
	sleeper Caller
}

func (m *table) Replay(b record.Batch) error {
	return b.Each(func(r record.Record) bool { m.values[string(r.Key)] = string(r.Value); return true })
}

func (m *table) Start(*Turn) { m.alarm = clock.Never }
func (m *table) Due() int64  { return m.alarm }

func (m *table) Tick(t *Turn) {
	if m.alarm <= t.Now {
		m.alarm = clock.Never
		m.put(t, "alarm", "rang")
		t.Reply(m.sleeper, "awake")
	}
}

func (m *table) put(t *Turn, key, value string) {
	m.values[key] = value
	t.Store([]byte(key), []byte(value))
}

// scene is a topic of one table, on a rig.
type scene struct {
	*rig.Rig
	topic *Topic[*table]
}

func play(t *testing.T, scenario func(s *scene)) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		s := &scene{Rig: r}
		s.open()
		defer func() { s.topic.Close() }()
		scenario(s)
	})
}

func (s *scene) open() {
	s.topic = Open(Config[*table]{
		Store: s.Store, Name: "state", Partitions: 1, Configs: map[string]string{"cleanup.policy": "compact"},
		NewMachine: func() *table { return &table{values: map[string]string{}} },
		Timeout:    timeout, Logger: slog.New(slog.NewTextHandler(s.T.Output(), nil)),
	})
}

func (s *scene) do(fn func(*table, *Turn)) error {
	host, err := s.topic.Host(s.Context(), "")
	if err != nil {
		return err
	}
	return host.Do(s.Context(), fn)
}

func (s *scene) put(key, value string) error {
	return s.do(func(m *table, t *Turn) { m.put(t, key, value) })
}

func (s *scene) read() error { return s.do(func(*table, *Turn) {}) }

func (s *scene) want(key, want string) {
	s.T.Helper()
	var got string
	s.Must(s.do(func(m *table, _ *Turn) { got = m.values[key] }))
	rig.Equal(s.Rig, key, got, want)
}

// sleep waits for an alarm that rings after d.
func (s *scene) sleep(ctx context.Context, d time.Duration) error {
	_, err := s.topic.Hosts()[0].Await(ctx, func(m *table, t *Turn, c Caller) { m.alarm, m.sleeper = t.Now+d.Milliseconds(), c })
	return err
}

// begin runs fn until it has ended or waits.
func begin(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	synctest.Wait()
	return result
}

// onLog calls hook before each operation of one kind on a segment.
func (s *scene) onLog(kind memfs.Op, hook func() error) {
	s.Disk.SetFault(func(op memfs.Op, path string) error {
		if op == kind && strings.HasSuffix(path, ".log") {
			return hook()
		}
		return nil
	})
}

// holdSyncs makes syncs wait until release says how the first of them ends.
func (s *scene) holdSyncs() (release func(error), count *atomic.Int32) {
	synctest.Wait() // so that no tick of the host's sees what follows by chance
	var first error
	count, released := new(atomic.Int32), make(chan struct{})
	s.onLog(memfs.OpSync, func() error {
		if <-released; count.Add(1) == 1 {
			return first
		}
		return nil
	})
	return func(err error) { first = err; close(released) }, count
}
