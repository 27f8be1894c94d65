package release

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const root = "../.."

func expectIn(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

// A shell runs a user's command lines, with free ports in place of the usual ones.
type shell struct {
	t        *testing.T
	dir, bin string
	env      []string
	admin    string
}

// newShell finds firn in bin alone.
func newShell(t *testing.T, dir, bin string) *shell {
	if testing.Short() {
		t.Skip("-short leaves out tests of the binary")
	}
	kafka := firnproc.ReserveAddr(t)
	s := &shell{t: t, dir: dir, bin: bin, admin: firnproc.ReserveAddr(t)}
	for _, pair := range os.Environ() { // Go's own must get through
		if !strings.HasPrefix(pair, "FIRN") && !strings.HasPrefix(pair, "AWS_") && !strings.HasPrefix(pair, "OTEL_") {
			s.env = append(s.env, pair)
		}
	}
	s.env = append(s.env, firnproc.Environ(
		"PATH="+bin+":"+os.Getenv("PATH"), "GOBIN="+bin, "FIRN_LISTEN="+kafka, "FIRN_BROKERS="+kafka, "FIRN_ADMIN="+s.admin,
	)...)
	return s
}

func (s *shell) command(script string) *exec.Cmd {
	cmd := peers.Command(s.t, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// do returns the stdout of a script that must succeed.
func (s *shell) do(script string) string {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd := s.command(script)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}

// leash runs a job, and presses Ctrl-C once stdin closes, which happens however the
// test's process ends.
const leash = `
set -m
exec 3<&0
%s </dev/null & job=$!
{ read -r _ <&3 || kill -INT -- "-$job"; } & watcher=$!
wait "$job" || true
kill "$watcher" 2>/dev/null || true
`

// serve runs a line in a terminal of its own until its broker is ready.
func (s *shell) serve(line string) (stop func()) {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.t.TempDir(), "output"))
	must.Pass(s.t, err)
	defer log.Close()
	// A background job ignores Ctrl-C, and passes that on. A handler is not passed on.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	cmd := exec.Command("bash", "-c", fmt.Sprintf(leash, line))
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, s.env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	must.Pass(s.t, err)
	must.Pass(s.t, cmd.Start())
	exited := make(chan struct{})
	go func() { defer close(exited); _ = cmd.Wait() }()
	stop = func() { _ = stdin.Close(); <-exited }
	s.t.Cleanup(stop)

	firnproc.Eventually(s.t, func() error {
		output := must.Read(s.t, log.Name())
		select {
		case <-exited:
			s.t.Fatalf("%s has ended:\n%s", line, output)
		default:
		}
		if !strings.Contains(output, "Try: ") {
			return fmt.Errorf("%s has printed:\n%s", line, output)
		}
		return nil
	})
	return stop
}

// doTheMainJob writes, compacts and erases, and reads the rest from the bucket alone.
func (s *shell) doTheMainJob() {
	s.t.Helper()
	if found := strings.TrimSpace(s.do("command -v firn")); filepath.Dir(found) != s.bin {
		s.t.Fatalf("firn is %s", found)
	}
	bucket := " --bucket file://" + s.t.TempDir()
	stop := s.serve("firn serve --data-dir one" + bucket)
	s.do(`firn topic create users -c cleanup.policy=compact
		printf 'ada:London\ngrace:Arlington\ngrace:New York\n' | firn produce users -K :
		firn compact users
		firn erase --topic users --key ada --wait`)
	stop()
	expectIn(s.t, s.do("firn find --topic users --key ada --data-dir one"+bucket), "No value is left")

	stop = s.serve("firn serve --data-dir two" + bucket)
	if left := s.do("firn consume users -K :"); left != "grace:New York\nada:null\n" {
		s.t.Errorf("the bucket has %q", left)
	}
	stop()
}
