package stage

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

const (
	// A failed test prints this much of a program's log.
	maxLogLines, maxLineBytes = 60, 500

	// terminated is the status of a JVM whose shutdown hooks ran after SIGTERM.
	terminated = 128 + int(syscall.SIGTERM)
)

// A Program is one run of a JVM, which does not outlive the test.
type Program struct {
	t              *testing.T
	name           string
	cmd            *exec.Cmd
	stdout, stderr string // paths
	exited         chan struct{}
}

// Run starts a command from peers.Java or peers.KafkaTool.
func Run(t *testing.T, name string, cmd *exec.Cmd) *Program {
	t.Helper()
	dir := t.TempDir()
	p := &Program{t, name, cmd, filepath.Join(dir, "stdout"), filepath.Join(dir, "stderr"), make(chan struct{})}
	// No run is long enough to repay the optimizing compiler. Native libraries
	// are unpacked into the temporary directory, and a kill leaves them there.
	cmd.Args = slices.Insert(cmd.Args, 1, "-XX:TieredStopAtLevel=1", "-Xms256m", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir="+dir)
	stdout, err := os.Create(p.stdout)
	must.Pass(t, err)
	defer stdout.Close()
	stderr, err := os.Create(p.stderr)
	must.Pass(t, err)
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	must.Pass(t, cmd.Start())
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the status is in ProcessState
	}()
	t.Cleanup(func() {
		if <-p.exited; t.Failed() {
			log := p.Log()
			log = log[max(len(log)-maxLogLines, 0):]
			for i, line := range log {
				log[i] = line[:min(len(line), maxLineBytes)]
			}
			t.Logf("the log of %s:\n%s", name, strings.Join(log, "\n"))
		}
	})
	return p
}

// Output returns the whole lines that the program has printed so far.
func (p *Program) Output() []string { return p.lines(p.stdout) }

// Log is Output for stderr, where Kafka's libraries log.
func (p *Program) Log() []string { return p.lines(p.stderr) }

func (p *Program) lines(path string) []string {
	text, err := os.ReadFile(path)
	must.Pass(p.t, err)
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

// Running reports whether the program has yet to exit.
func (p *Program) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Await waits until check returns nil. The program may not exit before that.
func (p *Program) Await(check func() error) {
	p.t.Helper()
	firnproc.Eventually(p.t, func() error {
		wasRunning := p.Running()
		err := check()
		if err != nil && !wasRunning {
			p.t.Fatalf("%s has quit (%v), and %v", p.name, p.cmd.ProcessState, err)
		}
		return err
	})
}

// Wait requires the program to exit 0.
func (p *Program) Wait() {
	p.t.Helper()
	p.expectExit(0)
}

// Stop has the program shut down in good order.
func (p *Program) Stop() {
	p.t.Helper()
	must.Pass(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.expectExit(terminated)
}

// Kill is kill -9.
func (p *Program) Kill() {
	p.t.Helper()
	must.Pass(p.t, p.cmd.Process.Kill())
	p.expectExit(-1)
}

func (p *Program) expectExit(code int) {
	p.t.Helper()
	firnproc.Eventually(p.t, func() error {
		if p.Running() {
			return errors.New(p.name + " has not exited")
		}
		return nil
	})
	if p.cmd.ProcessState.ExitCode() != code {
		p.t.Fatalf("%s: %v", p.name, p.cmd.ProcessState)
	}
}
