// Package kafkaproc runs real Apache Kafka for tests and benchmarks: one KRaft
// node that is both broker and controller, and Kafka's command-line tools.
//
// A node binds loopback only, has its log printed if the test fails, and does
// not outlive the test. A test that needs Kafka is skipped as package peers says.
package kafkaproc

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	clusterID = "ZmlybidzLXRlc3QtcGVlcg" // any 16 bytes

	// maxLogLines is how much of a node's log a failed test prints.
	maxLogLines = 50
	retryPause  = 20 * time.Millisecond
	probeTime   = 5 * time.Second
)

// quickStart gives up peak speed for a JVM that costs about half as much to start.
var quickStart = []string{"-XX:TieredStopAtLevel=1", "-Xms128m", "-Djava.net.preferIPv4Stack=true"}

// ServerJVM is how kafka-server-start.sh runs a broker.
var ServerJVM = []string{
	"-Xms1g", "-Xmx1g", "-XX:-UseSerialGC", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.net.preferIPv4Stack=true",
}

// oneNode is what Kafka needs to run alone, and to survive a loaded machine.
var oneNode = []string{
	"node.id=1",
	"process.roles=broker,controller",
	"controller.listener.names=CONTROLLER",
	"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
	"offsets.topic.replication.factor=1",
	"transaction.state.log.replication.factor=1",
	"transaction.state.log.min.isr=1",
	"share.coordinator.state.topic.replication.factor=1",
	"share.coordinator.state.topic.min.isr=1",
	"controller.quorum.append.linger.ms=0",
	"broker.heartbeat.interval.ms=250", // a new broker serves after a few of them
	"broker.session.timeout.ms=120000",
	"initial.broker.registration.timeout.ms=120000",
	"log.cleaner.dedupe.buffer.size=16777216",
}

// Options say how a node differs from Kafka's defaults.
type Options struct {
	Settings []string // NAME=VALUE, for server.properties
	// Listeners are NAME://HOST:PORT, beside the PLAINTEXT one that Addr and Client
	// use. A name that is no protocol's needs listener.security.protocol.map.
	Listeners []string
	Features  []string // NAME=LEVEL, for kafka-storage format
	// JVM replaces the flags that favour a quick start. A benchmark gives ServerJVM.
	JVM []string
	// ClassPath replaces the jars of Kafka's latest release.
	ClassPath []string
}

// A Node is a running Kafka, with node id 1.
type Node struct {
	Addr    string
	DataDir string
	Pid     int // of the latest run

	t                   testing.TB
	jvm, classPath      []string
	properties, logPath string
	process             *os.Process
	exited              chan struct{}
}

// Tool is peers.KafkaTool for a run so short that the JVM's start is its cost.
func Tool(t testing.TB, class string, args ...string) *exec.Cmd {
	t.Helper()
	return withFlags(peers.KafkaTool(t, class, args...), quickStart)
}

// withFlags puts flags last among the JVM's, where they win.
func withFlags(cmd *exec.Cmd, flags []string) *exec.Cmd {
	cmd.Args = slices.Insert(cmd.Args, slices.Index(cmd.Args, "-cp"), flags...)
	return cmd
}

// Start formats a new cluster, and returns once its node takes topics.
func Start(t testing.TB, o Options) *Node {
	t.Helper()
	dir, controller := t.TempDir(), firnproc.ReserveAddr(t)
	n := &Node{
		Addr: firnproc.ReserveAddr(t), DataDir: filepath.Join(dir, "data"),
		t: t, jvm: o.JVM, classPath: o.ClassPath, properties: filepath.Join(dir, "server.properties"), logPath: filepath.Join(dir, "kafka.log"),
	}
	if n.classPath == nil {
		n.classPath = []string{peers.Jars(t, "kafka")}
	}
	settings := slices.Concat(oneNode, []string{
		"log.dirs=" + n.DataDir,
		"listeners=" + strings.Join(append([]string{"PLAINTEXT://" + n.Addr, "CONTROLLER://" + controller}, o.Listeners...), ","),
		"controller.quorum.voters=1@" + controller,
	}, o.Settings)
	if err := os.WriteFile(n.properties, []byte(strings.Join(settings, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}

	format := []string{"format", "--config", n.properties, "--cluster-id", clusterID}
	for _, feature := range o.Features {
		format = append(format, "--feature", feature)
	}
	if out, err := withFlags(peers.Java(t, n.classPath, "kafka.tools.StorageTool", format...), quickStart).CombinedOutput(); err != nil {
		t.Fatalf("format Kafka's storage: %v\n%s", err, out)
	}
	if n.jvm == nil {
		n.jvm = quickStart
	}
	t.Cleanup(func() {
		if text, err := os.ReadFile(n.logPath); t.Failed() && err == nil {
			lines := strings.SplitAfter(string(text), "\n")
			t.Logf("the log of Kafka at %s:\n%s", n.Addr, strings.Join(lines[max(len(lines)-maxLogLines, 0):], ""))
		}
	})
	n.Start()
	return n
}

// Start runs a node that has been stopped, and returns once it takes topics.
func (n *Node) Start() {
	n.t.Helper()
	log, err := os.Create(n.logPath)
	if err != nil {
		n.t.Fatal(err)
	}
	defer log.Close()
	cmd := peers.Java(n.t, n.classPath, "kafka.Kafka", n.properties)
	cmd.Stdout, cmd.Stderr = log, log
	if err := withFlags(cmd, n.jvm).Start(); err != nil {
		n.t.Fatal(err)
	}
	exited := make(chan struct{})
	n.Pid, n.process, n.exited = cmd.Process.Pid, cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // a signal ends the node, so its status says nothing
	}()
	n.t.Cleanup(func() { <-exited })
	n.awaitReady()
}

// Stop shuts the node down cleanly.
func (n *Node) Stop() {
	n.t.Helper()
	if err := n.process.Signal(syscall.SIGTERM); err != nil {
		n.t.Fatal(err)
	}
	select {
	case <-n.exited:
	case <-time.After(firnproc.Patience):
		n.t.Fatalf("Kafka has not stopped after %v", firnproc.Patience)
	}
}

// awaitReady waits for the broker to list itself, which it does once unfenced.
func (n *Node) awaitReady() {
	n.t.Helper()
	client := n.Client()
	defer client.Close()
	firnproc.Eventually(n.t, func() error {
		select {
		case <-n.exited:
			n.t.Fatal("Kafka exited before it was ready")
		default:
		}
		ctx, cancel := context.WithTimeout(n.t.Context(), probeTime)
		defer cancel()
		resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
		if err == nil && len(resp.Brokers) == 0 {
			err = errors.New("the cluster has no broker yet")
		}
		return err
	})
}

// Client returns a franz-go client of the node, closed when the test ends.
func (n *Node) Client(options ...kgo.Opt) *kgo.Client {
	n.t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(n.Addr),
		kgo.MetadataMinAge(retryPause),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
	}, options...)...)
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(client.Close)
	return client
}
