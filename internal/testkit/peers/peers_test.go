package peers_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/peers"
)

const inChild = "FIRN_TEST_CHILD"

// again runs the calling test in another process.
func again(t *testing.T, env ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := peers.Command(t, self, "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(append(os.Environ(), inChild+"=1"), env...)
	return cmd
}

func TestMinIOAndItsDataDoNotOutliveAKilledTest(t *testing.T) {
	if os.Getenv(inChild) != "" {
		fmt.Println(peers.MinIO(t).Endpoint)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	peers.MinIO(t) // skips if the child would
	temp := t.TempDir()
	child := again(t, "TMPDIR="+temp)
	_, _ = child.StdinPipe()
	stdout, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	var addr string
	for lines, found := bufio.NewScanner(stdout), false; !found; addr, found = strings.CutPrefix(lines.Text(), "http://") {
		if !lines.Scan() {
			t.Fatal("the child started no MinIO")
		}
	}
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	_ = child.Process.Kill()
	_ = child.Wait()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if left, _ := os.ReadDir(temp); len(left) == 0 {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("%v is left", left)
		}
	}
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := conn.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Fatalf("MinIO is still there: %v", err)
	}
}

func TestAMissingPeerIsSkippedButFailsInCI(t *testing.T) {
	if os.Getenv(inChild) != "" {
		peers.Kcat(t)
		return
	}
	module := t.TempDir()
	if err := os.WriteFile(module+"/go.mod", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		child := again(t, "CI="+ci, "PATH="+module)
		child.Dir = module
		if out, _ := child.CombinedOutput(); !strings.Contains(string(out), want) || !strings.Contains(string(out), "scripts/install-tools kcat") {
			t.Errorf("with CI=%s:\n%s", ci, out)
		}
	}
}

func TestKafkasToolsRun(t *testing.T) {
	out, err := peers.KafkaTool(t, "org.apache.kafka.tools.DumpLogSegments", "--version").Output()
	if err != nil || !strings.HasPrefix(string(out), "4.") {
		t.Fatalf("%v: %s", err, out)
	}
}
