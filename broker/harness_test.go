package broker

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/firnlog/firn/broker/internal/wiretest"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/vfs/memfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testBroker is a broker on loopback that is closed when its test ends.
type testBroker struct {
	*Broker
	*client // a connection to it
	config  Config
}

// testConfig takes settings as NAME=VALUE.
func testConfig(t testing.TB, settings ...string) Config {
	return Config{DataDir: filepath.Join(t.TempDir(), "data"), Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", Settings: pairs(settings)}
}

func pairs(list []string) map[string]string {
	m := map[string]string{}
	for _, pair := range list {
		name, value, _ := strings.Cut(pair, "=")
		m[name] = value
	}
	return m
}

// start runs a broker on the disk, with its default bucket.
func start(t testing.TB, settings ...string) *testBroker {
	t.Helper()
	return startWith(t, testConfig(t, settings...))
}

// startFaulty runs a broker whose disk and bucket the test controls.
func startFaulty(t testing.TB, settings ...string) (*testBroker, *memfs.FS, *fakebucket.Bucket) {
	t.Helper()
	disk, bucket := memfs.New(), fakebucket.New()
	c := testConfig(t, settings...)
	c.Bucket, c.bucket, c.fs = bucket.String(), bucket, disk
	return startWith(t, c), disk, bucket
}

func startWith(t testing.TB, c Config) *testBroker {
	t.Helper()
	// A restart must find its port free, whatever other tests are running.
	started := c
	if c.Listen == "127.0.0.1:0" {
		started.Listen = firnproc.ReserveAddr(t)
	}
	b, err := Start(t.Context(), started)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close(t.Context()) }) // which has ended: nothing is uploaded
	return &testBroker{Broker: b, client: dial(t, b.Addr()), config: c}
}

func (b *testBroker) dial() *client { return dial(b.t, b.Addr()) }

func (b *testBroker) stop() {
	b.t.Helper()
	if err := b.Close(patient(b.t)); err != nil {
		b.t.Fatal(err)
	}
}

// restart stops the broker cleanly, and starts another on its port and data.
func (b *testBroker) restart() *testBroker {
	b.t.Helper()
	b.stop()
	c := b.config
	c.Listen = b.Addr()
	return startWith(b.t, c)
}

// restartCold restarts a broker of startFaulty on an empty disk, so that every
// record is in the bucket alone.
func (b *testBroker) restartCold() *testBroker {
	b.t.Helper()
	b.config.fs = memfs.New()
	return b.restart()
}

func (b *testBroker) kgo(opts ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	cl, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(b.Addr()),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
	}, opts...)...)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(cl.Close)
	return cl
}

// poll consumes n records. Any error, a reset too, ends the test.
func poll(t testing.TB, cl *kgo.Client, n int) (records []*kgo.Record) {
	t.Helper()
	for ctx := patient(t); len(records) < n; {
		fetches := cl.PollRecords(ctx, n-len(records))
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d of %d records: %v", len(records), n, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), wiretest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	tick := time.NewTicker(2 * time.Millisecond)
	defer tick.Stop()
	for ctx := patient(t); !holds(); {
		select {
		case <-tick.C:
		case <-ctx.Done():
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// latch holds callers of wait until it is opened, or the test ends.
type latch struct {
	open    func()
	opened  chan struct{}
	reach   func()
	reached chan struct{}
}

func newLatch(t testing.TB) *latch {
	l := &latch{opened: make(chan struct{}), reached: make(chan struct{})}
	l.open, l.reach = sync.OnceFunc(func() { close(l.opened) }), sync.OnceFunc(func() { close(l.reached) })
	t.Cleanup(l.open)
	return l
}

func (l *latch) wait(ctx context.Context) error {
	l.reach()
	select {
	case <-l.opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// holdBucket hangs the bucket's requests of one kind.
func holdBucket(t testing.TB, bucket *fakebucket.Bucket, op fakebucket.Op) *latch {
	l := newLatch(t)
	bucket.Intercept(func(ctx context.Context, r fakebucket.Request, do func() error) error {
		if r.Op == op {
			if err := l.wait(ctx); err != nil {
				return err
			}
		}
		return do()
	})
	return l
}

// onLogSync calls hook before each fsync of records.
func onLogSync(disk *memfs.FS, hook func() error) {
	disk.SetFault(func(op memfs.Op, path string) error {
		if op == memfs.OpSync && strings.HasSuffix(path, ".log") {
			return hook()
		}
		return nil
	})
}

func expectCode(t testing.TB, got int16, want error) {
	t.Helper()
	if err := kerr.ErrorForCode(got); !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func expectEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func expectMention(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Fatalf("%q does not mention %q", text, want)
		}
	}
}
