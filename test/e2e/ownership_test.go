package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

// noticeTime is ten times the interval at which a broker looks whether it has been replaced.
const noticeTime = 20 * time.Second

var takeOver = []string{"--take-over"}

func TestSIGTERMUploadsEverythingAndFreesTheBucketForAnyDirectory(t *testing.T) {
	t.Parallel()
	bucket := newBucket(t)
	first := firnproc.Start(t, bucket.options())
	partitions := createTopic(first, "events", 8, "retention.ms=123456789")
	w := newWorkload(t, first)
	for i := range 5000 {
		w.churn(partitions[i%len(partitions)], 100, 500)
	}
	w.settle(partitions)
	for _, p := range bucket.inspect("events") {
		if p.End != 0 {
			t.Fatalf("%v was uploaded before the signal", p.partition)
		}
	}
	first.Stop()
	for _, p := range bucket.inspect("events") {
		if want := int64(len(w.histories[p.partition].records)); p.End != want || !p.Released {
			t.Errorf("%v is uploaded up to %d of %d; released is %v", p.partition, p.End, want, p.Released)
		}
	}
	bucket.expectNoOrphan("events")

	second := firnproc.Start(t, bucket.options())
	must.Pass(t, w.differs(w.read(t, second, "events", nil), everything))
	if described := second.Do("", "topic", "describe", "events"); !strings.Contains(described, "123456789") {
		t.Errorf("the topic has lost its config:\n%s", described)
	}
}

func TestWithNoBucketTheDataDirectoryHoldsEverything(t *testing.T) {
	t.Parallel()
	b := firnproc.Start(t, firnproc.Options{})
	b.Do("before a stop\n", "produce", "events")
	b.Stop()
	b.Start()
	b.Do("before a kill\n", "produce", "events")
	b.Kill()

	moved := b.DataDir + "-moved"
	must.Pass(t, os.Rename(b.DataDir, moved))
	b.DataDir = moved
	b.Start()
	expectRecords(t, b, "events", "before a stop", "before a kill")
	b.Stop()
}

func TestASecondBrokerNeedsTakeOverAndTheFirstCanNeverReturn(t *testing.T) {
	t.Parallel()
	bucket := newBucket(t)
	first := firnproc.Start(t, bucket.options())
	first.Do("uploaded\n", "produce", "events")
	first.Do("", "compact", "events")
	first.Do("only on the first disk\n", "produce", "events")

	second, before := firnproc.New(t, bucket.options()), bucket.objects()
	expectRefusal(t, second.Refused(), "in use", "--take-over")
	expectUnchanged(t, before, bucket.objects())
	expectRecords(t, first, "events", "uploaded", "only on the first disk")

	second.Flags = takeOver
	second.Start()
	r := first.WaitFor(noticeTime) // no client prompts it
	if r.Code != 2 || !strings.Contains(r.Stderr, "firn: this broker has been replaced") {
		t.Fatalf("the replaced broker exited %d, without saying why", r.Code)
	}
	second.Do("reuses offset 1\n", "produce", "events")

	expectShutOut := func() {
		t.Helper()
		for _, first.Flags = range [][]string{nil, takeOver} {
			before := bucket.objects()
			expectRefusal(t, first.Refused(), first.DataDir, "empty --data-dir")
			expectUnchanged(t, before, bucket.objects())
		}
	}
	expectShutOut()
	second.Stop()
	expectShutOut()

	expectRecords(t, firnproc.Start(t, bucket.options()), "events", "uploaded", "reuses offset 1")
}

func TestAKilledBrokersBucketWaitsForItsDisk(t *testing.T) {
	t.Parallel()
	bucket := newBucket(t)
	first := firnproc.Start(t, bucket.options())
	first.Do("only on the first disk\n", "produce", "events")
	first.Kill()

	second := firnproc.New(t, bucket.options())
	expectRefusal(t, second.Refused(), "did not stop cleanly", "--take-over")
	first.Start()
	first.Stop()
	second.Start()
	expectRecords(t, second, "events", "only on the first disk")
}
