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
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	// pipeWait bounds the wait for a killed command's children to close its output.
	pipeWait = 5 * time.Second

	jdkHint = "install a JDK, 17 or later"
)

// Tool returns the path of a program that scripts/install-tools knows by that name.
func Tool(t testing.TB, name string) string {
	t.Helper()
	return program(t, name, "run scripts/install-tools "+name)
}

// Kcat returns the path of kcat.
func Kcat(t testing.TB) string {
	t.Helper()
	return Tool(t, "kcat")
}

// Providers returns a directory that OpenTofu can use as a mirror of its providers.
func Providers(t testing.TB) string {
	t.Helper()
	return libraries(t, "provider")
}

// KafkaTool returns a Command that runs a class of Apache Kafka's, such as
// org.apache.kafka.tools.TopicCommand or kafka.Kafka.
func KafkaTool(t testing.TB, class string, args ...string) *exec.Cmd {
	t.Helper()
	return Java(t, []string{Jars(t, "kafka")}, class, args...)
}

// Jars returns the class path of "kafka" (Apache Kafka 4 with its tools and
// Streams), "kafka3" (its Java client 3.x), "connect" (Connect and MirrorMaker 2)
// or "tiered" (Kafka with Aiven's plug-in for tiered storage).
func Jars(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(libraries(t, name), "*")
}

// Java returns a Command that runs a class.
func Java(t testing.TB, classPath []string, class string, args ...string) *exec.Cmd {
	t.Helper()
	options := []string{
		"-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", strings.Join(classPath, string(os.PathListSeparator)), class,
	}
	if !isBenchmark(t) { // verifying is a quarter of a tool's start
		options = slices.Insert(options, 0, "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote")
	}
	return Command(t, program(t, "java", jdkHint), append(options, args...)...)
}

// Javac returns a Command that runs the Java compiler.
func Javac(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	options := []string{"-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none"}
	return Command(t, program(t, "javac", jdkHint), append(options, args...)...)
}

// Python returns a Command that runs a script, which can import
// confluent-kafka, kafka-python and aiokafka.
func Python(t testing.TB, script string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, program(t, "python3", "install Python 3.11 or later"), append([]string{"-B", script}, args...)...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+libraries(t, "python"))
	return cmd
}

// Node returns a Command that runs a script, which can require kafkajs and its codecs.
func Node(t testing.TB, script string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, program(t, "node", "install Node.js 20.19 or later"), append([]string{script}, args...)...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(libraries(t, "node"), "node_modules"))
	return cmd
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
	skipIfShort(t, name)
	for _, candidate := range []string{filepath.Join(toolsDir(t), "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	missing(t, name, hint)
	return ""
}

// libraries returns the directory that install-tools fills for name.
func libraries(t testing.TB, name string) string {
	t.Helper()
	skipIfShort(t, name)
	dir := filepath.Join(toolsDir(t), name)
	if _, err := os.Stat(dir); err != nil {
		missing(t, dir, "run scripts/install-tools "+name)
	}
	return dir
}

// isBenchmark reports whether a peer must run as it would for a user.
func isBenchmark(t testing.TB) bool {
	_, is := t.(*testing.B)
	return is
}

func skipIfShort(t testing.TB, name string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out tests against %s", name)
	}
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
