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
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// leashed runs a command, and sends it SIGTERM once stdin closes, which happens
// however the test's process ends. Killing the script would leave its servers.
// With no umask, a file is private only if its maker has seen to that.
const leashed = `
umask 0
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
	env := []string{"MINIO_PORT=" + portOf(minio), "FIRN_LISTEN=" + b.Addr, "FIRN_ADMIN=" + b.Admin}

	stop := startScript(t, "minio-local.sh", 1, b.Admin, dir, env)
	b.Do("hello\n", "produce", "greetings")
	expectRecords(t, b, "greetings", "hello")
	must.Pass(t, stop())
	expectClosed(t, b.Addr, b.Admin, minio)
	expectPrivate(t, dir)

	// Firn stopped before MinIO did, so MinIO has the record.
	must.Pass(t, os.RemoveAll(filepath.Join(dir, "firn")))
	stop = startScript(t, "minio-local.sh", 1, b.Admin, dir, env)
	expectRecords(t, b, "greetings", "hello")
	must.Pass(t, stop())
}

func TestTheLocalClusterScriptServesFromThreeBrokersAndStopsCleanly(t *testing.T) {
	t.Parallel()
	minio, etcd, etcdPeer, dir := firnproc.ReserveAddr(t), firnproc.ReserveAddr(t), firnproc.ReserveAddr(t), t.TempDir()
	peers.MinIO(t) // these skip the test where the script would download them
	peers.Etcd(t, etcd, etcdPeer).Kill()
	var brokers []*firnproc.Broker
	addrs, brokerPorts, adminPorts := []string{minio, etcd, etcdPeer}, "BROKER_PORTS=", "ADMIN_PORTS="
	for range 3 {
		b := firnproc.New(t, firnproc.Options{})
		brokers, addrs = append(brokers, b), append(addrs, b.Addr, b.Admin)
		brokerPorts, adminPorts = brokerPorts+portOf(b.Addr)+" ", adminPorts+portOf(b.Admin)+" "
	}
	env := []string{"MINIO_PORT=" + portOf(minio), "ETCD_PORT=" + portOf(etcd), "ETCD_PEER_PORT=" + portOf(etcdPeer), brokerPorts, adminPorts}

	stop := startScript(t, "cluster-local.sh", 3, brokers[0].Admin, dir, env)
	brokers[0].Do("hello\n", "produce", "greetings")
	for _, b := range brokers {
		expectRecords(t, b, "greetings", "hello")
	}
	must.Pass(t, stop())
	expectClosed(t, addrs...)
	expectPrivate(t, dir)

	stop = startScript(t, "cluster-local.sh", 3, brokers[0].Admin, dir, env)
	expectRecords(t, brokers[2], "greetings", "hello")
	must.Pass(t, stop())
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

func expectClosed(t *testing.T, addrs ...string) {
	t.Helper()
	for _, addr := range addrs {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			t.Errorf("%s is still served", addr)
		}
	}
}

// expectPrivate checks that only their owner may use the files under dir.
func expectPrivate(t *testing.T, dir string) {
	t.Helper()
	must.Pass(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil && path != dir && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
}

// startScript returns once a script of deploy/ has so many brokers ready, and has
// said that the console is at admin.
func startScript(t *testing.T, name string, brokers int, admin, dir string, env []string) (stop func() error) {
	t.Helper()
	const deploy = "../../deploy"
	_, err := os.ReadDir(deploy) // which also tells go test's cache of the scripts
	must.Pass(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must.Pass(t, err)
	defer log.Close()
	output := func() string { text, _ := os.ReadFile(log.Name()); return string(text) }

	cmd := exec.Command("sh", "-c", leashed, "leashed", filepath.Join(deploy, name))
	cmd.Env = append(firnproc.Environ(env...), "HOME="+dir, "LOCAL_DIR="+dir, "FIRN="+firnproc.Binary(t))
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	leash, err := cmd.StdinPipe()
	must.Pass(t, err)
	must.Pass(t, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	stop = sync.OnceValue(func() error {
		_ = leash.Close()
		if err := <-exited; err != nil {
			return fmt.Errorf("the script stopped with %w:\n%s", err, output())
		}
		return nil
	})
	t.Cleanup(func() {
		_ = stop()
		if secret, err := os.ReadFile(filepath.Join(dir, "minio-secret")); err != nil || strings.Contains(output(), string(secret)) {
			t.Errorf("MinIO's secret is not in its file alone: %v", err)
		}
	})

	firnproc.Eventually(t, func() error {
		if len(exited) > 0 {
			t.Fatalf("the script has exited:\n%s", output())
		}
		if strings.Count(output(), "is ready") < brokers || !strings.Contains(output(), "The console is at http://"+admin+"\n") {
			return fmt.Errorf("the script has printed:\n%s", output())
		}
		return nil
	})
	return stop
}
