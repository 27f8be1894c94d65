package security

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/kafkaproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

const (
	shellSource = "java/Shell.java"
	maxLogLines = 30
)

// A jvm runs the commands of Shell.java, one at a time.
type jvm struct {
	mu      sync.Mutex
	cmd     *exec.Cmd
	in      io.Writer
	out     *bufio.Scanner
	logPath string
}

// startJVM does not wait, so the source is compiled while the broker starts.
func startJVM(t *testing.T) *jvm {
	_, err := os.Stat(shellSource) // which tells go test's cache of it
	must.Pass(t, err)
	j := &jvm{cmd: kafkaproc.Tool(t, shellSource), logPath: filepath.Join(t.TempDir(), "java.log")}
	log, err := os.Create(j.logPath)
	must.Pass(t, err)
	defer log.Close()
	j.in, err = j.cmd.StdinPipe()
	must.Pass(t, err)
	out, err := j.cmd.StdoutPipe()
	must.Pass(t, err)
	j.out, j.cmd.Stderr = bufio.NewScanner(out), log
	must.Pass(t, j.cmd.Start())
	t.Cleanup(func() { _ = j.cmd.Wait() }) // it is killed
	return j
}

func (j *jvm) run(t *testing.T, words ...string) (r firnproc.Result) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	hung := time.AfterFunc(firnproc.Patience, func() { _ = j.cmd.Process.Kill() })
	defer hung.Stop()
	logged := len(j.log(t))
	_, _ = fmt.Fprintln(j.in, strings.Join(words, "\t")) // a JVM that has died is reported below
	for j.out.Scan() {
		if _, err := fmt.Sscanf(j.out.Text(), "exit %d", &r.Code); err == nil {
			r.Stderr = j.log(t)[logged:]
			return r
		}
		r.Stdout += j.out.Text() + "\n"
	}
	log := strings.SplitAfter(j.log(t), "\n")
	t.Fatalf("the JVM ended during %s:\n%s", words[0], strings.Join(log[max(len(log)-maxLogLines, 0):], ""))
	return r
}

func (j *jvm) log(t *testing.T) string {
	text, err := os.ReadFile(j.logPath)
	must.Pass(t, err)
	return string(text)
}
