package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

func TestKcatSeesAnIdleTopicCompactedAndATombstoneExpire(t *testing.T) {
	t.Parallel()
	bucket := newBucket(t)
	b := firnproc.Start(t, bucket.options())
	b.CreateTopic("users", 1, "cleanup.policy=compact", "delete.retention.ms=100", "segment.ms=1", "min.cleanable.dirty.ratio=0.00")
	soonReads := func(want string) {
		t.Helper()
		firnproc.Eventually(t, func() error {
			if got := kcat(t, b, "", "-C", "-t", "users", "-o", "beginning", "-e", "-Z", "-f", `%o %k=%s\n`); got != want {
				return fmt.Errorf("kcat reads\n%swant\n%s", got, want)
			}
			return nil
		})
	}

	kcat(t, b, "123:a\n111:b\n123:c\n007:d\n", "-P", "-t", "users", "-K", ":")
	soonReads("1 111=b\n2 123=c\n3 007=d\n")

	// The tombstone is the log's last record, so kcat must find the end without it.
	kcat(t, b, "111:\n", "-P", "-t", "users", "-K", ":", "-Z")
	soonReads("2 123=c\n3 007=d\n")
	if got := kcat(t, b, "", "-Q", "-t", "users:0:-1"); !strings.HasSuffix(got, "offset 5\n") {
		t.Errorf("the end of the log is %q", got)
	}

	b.Stop()
	bucket.expectNoOrphan("users")
}

func kcat(t *testing.T, b *firnproc.Broker, stdin string, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := peers.Command(t, peers.Kcat(t), append([]string{"-b", b.Addr}, args...)...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = firnproc.Environ(), strings.NewReader(stdin), &stdout, &stderr
	must.Pass(t, cmd.Start())
	defer time.AfterFunc(firnproc.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); err != nil {
		t.Fatalf("kcat %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return stdout.String()
}
