package clients

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// A client is a library or program, and the way to run its driver.
type client struct {
	name    string
	command command
	// printsEnd says that its read reports having reached the end.
	printsEnd bool
	// ignoresEmptyBatches says that it waits for the next record inside a log's
	// last gap, and not at the end.
	ignoresEmptyBatches bool
	// commitsLate says that its first commit after a rebalance may name a partition
	// that it has lost, and so undo the new owner's. No broker checks that.
	commitsLate bool
}

type command func(t *testing.T, args ...string) *exec.Cmd

// newClients returns every client. What must be compiled is, on first use.
func newClients(t *testing.T) []client {
	// Reading the directories keeps go test from answering out of its cache
	// once a driver has changed.
	must.Pass(t, filepath.WalkDir("drivers", func(_ string, _ fs.DirEntry, err error) error { return err }))

	classes, binary := &build{dir: t.TempDir()}, &build{dir: t.TempDir()}
	return []client{
		{name: "java-4", command: java("kafka", classes), printsEnd: true},
		{name: "java-3", command: java("kafka3", classes), printsEnd: true},
		{name: "kcat", command: kcat},
		{name: "confluent-kafka", command: python("confluent_kafka_driver.py")},
		{name: "kafka-python", command: python("kafka_python_driver.py")},
		{name: "aiokafka", command: python("aiokafka_driver.py")},
		{name: "kafkajs", command: node, ignoresEmptyBatches: true},
		{name: "franz-go", command: golang("franz-go", binary)},
		{name: "sarama", command: golang("sarama", binary)},
		{name: "kafka-go", command: golang("kafka-go", binary), ignoresEmptyBatches: true, commitsLate: true},
	}
}

func java(jars string, classes *build) command {
	return func(t *testing.T, args ...string) *exec.Cmd {
		classPath := []string{classes.dir, peers.Jars(t, jars)}
		classes.once(t, peers.Javac(t, "-cp", classPath[1], "-d", classes.dir, "drivers/java/Driver.java"))
		cmd := peers.Java(t, classPath, "Driver", args...)
		// A driver is brief, so the JVM's start is its cost. The codecs unpack
		// their libraries into the temporary directory, and halt leaves them there.
		cmd.Args = slices.Insert(cmd.Args, 1, "-XX:TieredStopAtLevel=1", "-Djava.io.tmpdir="+t.TempDir())
		return cmd
	}
}

func kcat(t *testing.T, args ...string) *exec.Cmd {
	cmd := peers.Command(t, "drivers/kcat/driver.sh", args...)
	cmd.Env = append(os.Environ(), "KCAT="+peers.Kcat(t))
	return cmd
}

func python(script string) command {
	return func(t *testing.T, args ...string) *exec.Cmd {
		return peers.Python(t, filepath.Join("drivers/python", script), args...)
	}
}

func node(t *testing.T, args ...string) *exec.Cmd {
	return peers.Node(t, "drivers/node/driver.js", args...)
}

func golang(name string, binary *build) command {
	return func(t *testing.T, args ...string) *exec.Cmd {
		path := filepath.Join(binary.dir, "driver")
		binary.once(t, peers.Command(t, "go", "build", "-C", "drivers/go", "-buildvcs=false", "-o", path))
		return peers.Command(t, path, append([]string{name}, args...)...)
	}
}

// A build is a compiler's output that several clients share.
type build struct {
	dir string

	started sync.Once
	output  []byte
	err     error
}

// once runs the first compiler that it is given, and requires that one to succeed.
func (b *build) once(t *testing.T, compiler *exec.Cmd) {
	t.Helper()
	b.started.Do(func() { b.output, b.err = compiler.CombinedOutput() })
	if b.err != nil {
		t.Fatalf("compile the driver: %v\n%s", b.err, b.output)
	}
}
