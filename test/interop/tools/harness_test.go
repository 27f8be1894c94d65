package tools

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/kafkaproc"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// classes has the class that each of Kafka's scripts runs.
var classes = map[string]string{
	"kafka-topics":              "TopicCommand",
	"kafka-console-producer":    "ConsoleProducer",
	"kafka-console-consumer":    "consumer.ConsoleConsumer",
	"kafka-configs":             "ConfigCommand",
	"kafka-consumer-groups":     "consumer.group.ConsumerGroupCommand",
	"kafka-get-offsets":         "GetOffsetShell",
	"kafka-delete-records":      "DeleteRecordsCommand",
	"kafka-log-dirs":            "LogDirsCommand",
	"kafka-transactions":        "TransactionsCommand",
	"kafka-reassign-partitions": "reassign.ReassignPartitionsCommand",
	"kafka-leader-election":     "LeaderElectionCommand",
	"LogCompactionTester":       "LogCompactionTester",
}

// parallelTools keeps two cores busy while some of the tools wait.
const parallelTools = 4

func TestKafkaTools(t *testing.T) {
	t.Parallel()
	kafkaproc.Tool(t, "") // skips before anything is started
	s3 := peers.MinIO(t)
	b := firnproc.Start(t, firnproc.Options{
		Bucket: s3.NewBucket(t), Endpoint: s3.Endpoint, Env: s3.Env(), Settings: []string{"group.initial.rebalance.delay.ms=0"},
	})
	client := b.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))

	var tests errgroup.Group
	tests.SetLimit(parallelTools)
	for _, test := range []struct {
		name string
		run  func(*shell)
	}{
		{"LogCompactionTester", compactionTesterSeesAReduction}, // first, since it ends by waiting for 20 s
		{"kafka-topics", topicsAreManaged},
		{"replication factor 2", factorTwoIsTakenByOneBroker},
		{"kafka-configs", configsAreChanged},
		{"kafka-consumer-groups", groupsAreDescribedAndReset},
		{"kafka-transactions", transactionsAreListedAndDescribed},
		{"kafka-get-offsets", offsetsSpanBothTiers},
		{"console producer and consumer", keysAndNullsMakeTheRoundTrip},
		{"kafka-delete-records", coldRecordsAreDeleted},
		{"kafka-log-dirs", logDirsHaveSizes},
	} {
		tests.Go(func() error {
			t.Run(test.name, func(t *testing.T) { test.run(&shell{t, b.Options, client, kadm.NewClient(client)}) })
			return nil
		})
	}
	_ = tests.Wait() // each reports to its own test
}

// A shell runs tools against the broker. Its clients set the scene, which saves starting a JVM.
type shell struct {
	*testing.T
	broker firnproc.Options
	client *kgo.Client
	admin  *kadm.Client
}

// command takes a command line with no quoting.
func (s *shell) command(line string) *exec.Cmd {
	words := strings.Fields(line)
	return kafkaproc.Tool(s, "org.apache.kafka.tools."+classes[words[0]], append([]string{"--bootstrap-server", s.broker.Addr}, words[1:]...)...)
}

// start kills the command if it hangs. wait returns its exit code.
func (s *shell) start(cmd *exec.Cmd) (wait func() int) {
	s.Helper()
	s.must(cmd.Start())
	hung := time.AfterFunc(firnproc.Patience, func() { _ = cmd.Process.Kill() })
	return func() int {
		defer hung.Stop()
		_ = cmd.Wait() // the status is in ProcessState
		return cmd.ProcessState.ExitCode()
	}
}

func (s *shell) try(stdin, line string) firnproc.Result {
	s.Helper()
	var stdout, stderr bytes.Buffer
	cmd := s.command(line)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	code := s.start(cmd)()
	return firnproc.Result{Code: code, Stdout: stdout.String(), Stderr: stderr.String()}
}

// output runs a command that must succeed, with no warning from its client.
func (s *shell) output(stdin, line string) string {
	s.Helper()
	r := s.try(stdin, line)
	if r.Code != 0 || strings.Contains(r.Stderr, " WARN ") || strings.Contains(r.Stderr, " ERROR ") {
		s.Fatalf("%s exited %d:\n%s%s", line, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// expect requires the lines that a command prints, in any order and spacing.
func (s *shell) expect(line string, want ...string) {
	s.Helper()
	got := lines(s.output("", line))
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		s.Fatalf("%s printed\n%s\nwant\n%s", line, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// refused requires a command to fail, and to say why.
func (s *shell) refused(line, why string) {
	s.Helper()
	if r := s.try("", line); r.Code == 0 || !strings.Contains(r.Stdout+r.Stderr, why) {
		s.Fatalf("%s exited %d, want a failure with %q:\n%s%s", line, r.Code, why, r.Stdout, r.Stderr)
	}
}

// lines returns the lines that are not blank, with single spaces.
func lines(text string) (all []string) {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			all = append(all, strings.Join(words, " "))
		}
	}
	return all
}

// create makes a topic. Each config is NAME=VALUE.
func (s *shell) create(topic string, partitions int32, configs ...string) {
	s.Helper()
	values := map[string]*string{}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		values[name] = &value
	}
	_, err := s.admin.CreateTopic(s.Context(), partitions, 1, values, topic)
	s.must(err)
}

// fill sends a record to partition 0 for each time, in Unix milliseconds.
func (s *shell) fill(topic string, times ...int64) {
	s.Helper()
	var records []*kgo.Record
	for _, ms := range times {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte("value"), Timestamp: time.UnixMilli(ms)})
	}
	s.must(s.client.ProduceSync(s.Context(), records...).FirstErr())
}

// upload returns once all of a topic is in the bucket, and compacted if it is to be.
func (s *shell) upload(topic string) {
	s.Helper()
	if r := firnproc.Run(s, nil, "", "compact", topic, "--admin", s.broker.Admin); r.Code != 0 {
		s.Fatalf("firn compact exited %d:\n%s", r.Code, r.Stderr)
	}
}

func (s *shell) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}
