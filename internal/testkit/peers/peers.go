// Package peers runs the real programs that Firn is tested against. It finds
// them in the .tools directory that scripts/install-tools fills, or on PATH.
//
// A test that needs a missing peer is skipped with a hint, unless CI is set, in
// which case it fails. Under -short it is always skipped. Servers bind loopback
// only, and do not outlive the test, even if it panics or is killed.
package peers

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// pipeWait bounds the wait for a killed command's children to close its output.
const pipeWait = 5 * time.Second

// Kcat returns the path of kcat.
func Kcat(t testing.TB) string {
	t.Helper()
	return program(t, "kcat", "run scripts/install-tools kcat")
}

// KafkaTool returns a Command that runs a class of Apache Kafka's, such as
// org.apache.kafka.tools.TopicCommand or kafka.tools.DumpLogSegments.
func KafkaTool(t testing.TB, class string, args ...string) *exec.Cmd {
	t.Helper()
	java := program(t, "java", "install Java 17 or later")
	jars := filepath.Join(toolsDir(t), "kafka")
	if _, err := os.Stat(jars); err != nil {
		missing(t, "Apache Kafka", "run scripts/install-tools kafka")
	}
	options := []string{
		"-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(jars, "*"), class,
	}
	return Command(t, java, append(options, args...)...)
}

// Command is exec.Command for a program that must not outlive the test. It is
// killed when the test ends and, on Linux, when the test's process dies.
func Command(t testing.TB, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.SysProcAttr = dieWithParent()
	cmd.WaitDelay = pipeWait
	return cmd
}

func program(t testing.TB, name, hint string) string {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out tests against %s", name)
	}
	for _, candidate := range []string{filepath.Join(toolsDir(t), "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	missing(t, name, hint)
	return ""
}

func missing(t testing.TB, name, hint string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing, and CI skips no peer: %s", name, hint)
	}
	t.Skipf("%s is missing: %s", name, hint)
}

// startDir is read before any test can change it.
var startDir, _ = os.Getwd()

func toolsDir(t testing.TB) string {
	t.Helper()
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, ".tools")
		}
	}
	t.Fatalf("no go.mod at or above %s: run the test inside the module", startDir)
	return ""
}
