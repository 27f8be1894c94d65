// Package firnproc runs the real firn binary for tests and benchmarks.
//
// It builds the binary once for each test process, with the race detector if the
// test has it, or takes the one that FIRN_TEST_BINARY names. A broker binds loopback
// only, sees none of the caller's FIRN_ or AWS_ variables, has its log printed if the
// test fails, and does not outlive the test. Under -short, a test that needs the
// binary is skipped.
package firnproc

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	mainPackage = "github.com/firnlog/firn/cmd/firn"

	// Patience ends a wait that has hung. It is no measure of speed.
	Patience = 2 * time.Minute
	poll     = 5 * time.Millisecond
)

// Binary returns the path of firn.
func Binary(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out tests of the binary")
	}
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("FIRN_TEST_BINARY"); path != "" {
		return exec.LookPath(path)
	}
	// go test deletes the directory of its own executable, however the run ends.
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := self + ".firn.test"
	// Other flags than the test's own would compile every library again. The tag is the Makefile's.
	if _, err := goCommand("build", fmt.Sprint("-race=", raceDetected), "-buildvcs=false", "-tags", "grpcnotrace", "-o", path, mainPackage); err != nil {
		return "", err
	}
	return path, dependOnSources()
})

// dependOnSources keeps go test from answering out of its cache once the
// binary has changed. It watches the directories that a test has read.
func dependOnSources() error {
	dirs, err := goCommand("list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}\n{{.Module.Dir}}{{end}}", mainPackage)
	if err != nil {
		return err
	}
	for dir := range strings.Lines(dirs) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return err
		}
	}
	return nil
}

func goCommand(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return string(out), nil
}

// Environ returns the environment for a process of Firn's: what tunes the Go
// runtime, nothing that could lead it off this machine, and then extra.
func Environ(extra ...string) []string {
	env := []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"GORACE=atexit_sleep_ms=0", // or every command would take a second longer
	}
	for _, name := range []string{"PATH", "TMPDIR", "GODEBUG", "GOGC", "GOMAXPROCS", "GORACE", "GOCOVERDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return append(env, extra...)
}

// Result is what a process left behind.
type Result struct {
	Code           int // -1 if a signal ended it
	Stdout, Stderr string
	CPU            time.Duration // user and system
}

// Run runs one firn command to its end. env is added to Environ.
func Run(t testing.TB, env []string, stdin string, args ...string) Result {
	t.Helper()
	cmd := peers.Command(t, Binary(t), args...)
	cmd.Env, cmd.Stdin = Environ(env...), strings.NewReader(stdin)
	return launch(t, cmd).wait(t, Patience)
}

// Eventually waits until check returns nil, and fails with its last error if
// that takes longer than Patience.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := poll; ; pause = min(pause+pause/4, 20*poll) {
		began := time.Now()
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", Patience, err)
		}
		// A costly check must leave the processor to the work that it waits for.
		time.Sleep(max(pause, min(time.Since(began), time.Second)))
	}
}
