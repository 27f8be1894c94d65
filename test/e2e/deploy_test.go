package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// leashed runs a command, and sends it SIGTERM once stdin closes, which happens
// however the test's process ends. Killing the script would leave its servers.
const leashed = `
exec 3<&0
"$@" & command=$!
{ read -r _ <&3; kill "$command"; } & watcher=$!
wait "$command"; status=$?
kill "$watcher" 2>/dev/null
exit "$status"
`

func TestTheLocalMinIOScriptServesARecordAndStopsCleanly(t *testing.T) {
	t.Parallel()
	peers.MinIO(t) // skips the test where the script would download MinIO
	b, minio, dir := firnproc.New(t, firnproc.Options{}), firnproc.ReserveAddr(t), t.TempDir()

	stop := startScript(t, b, minio, dir)
	b.Do("hello\n", "produce", "greetings")
	expectRecords(t, b, "greetings", "hello")
	must(t, stop())
	for _, addr := range []string{b.Addr, b.Admin, minio} {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			t.Errorf("%s is still served", addr)
		}
	}

	// Firn stopped before MinIO did, so MinIO has the record.
	must(t, os.RemoveAll(filepath.Join(dir, "firn")))
	stop = startScript(t, b, minio, dir)
	expectRecords(t, b, "greetings", "hello")
	must(t, stop())
}

// startScript has deploy/minio-local.sh run a broker at b's addresses.
func startScript(t *testing.T, b *firnproc.Broker, minio, dir string) (stop func() error) {
	t.Helper()
	const script = "../../deploy/minio-local.sh"
	_, err := os.Stat(script) // which also tells go test's cache of it
	must(t, err)
	_, port, err := net.SplitHostPort(minio)
	must(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	defer log.Close()
	output := func() string { text, _ := os.ReadFile(log.Name()); return string(text) }

	cmd := exec.Command("sh", "-c", leashed, "leashed", script)
	cmd.Env = firnproc.Environ("HOME="+dir, "LOCAL_DIR="+dir, "MINIO_PORT="+port, "FIRN="+firnproc.Binary(t), "FIRN_LISTEN="+b.Addr, "FIRN_ADMIN="+b.Admin)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	leash, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	stop = sync.OnceValue(func() error {
		_ = leash.Close()
		if err := <-exited; err != nil {
			return fmt.Errorf("the script stopped with %w:\n%s", err, output())
		}
		return nil
	})
	t.Cleanup(func() { _ = stop() })

	firnproc.Eventually(t, func() error {
		if len(exited) > 0 {
			t.Fatalf("the script has exited:\n%s", output())
		}
		if !strings.Contains(output(), "is ready") {
			return fmt.Errorf("the script has printed:\n%s", output())
		}
		return nil
	})
	return stop
}
