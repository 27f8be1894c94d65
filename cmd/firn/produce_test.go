package main

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestProduceCreatesTheTopicAndKeepsEveryLine(t *testing.T) {
	s := withBroker(t, nil)
	j := s.pipe("one\n\n three ", "produce t")
	if out := j.succeeds(); out != "" || j.stderr.String() != "Produced 3 records to t.\n" {
		t.Errorf("stdout %q, stderr %q", out, j.stderr)
	}
	s.prints("consume t --keys", "null\tone\nnull\t\nnull\t three \n")
}

func TestWindowsTextReadsLikeCleanText(t *testing.T) {
	s := withBroker(t, nil)
	const text = "\ufeffa\t1\r\n\r\n  \r\nb\t\rc\t3\r"
	s.pipe(text, `produce t -K \t -Z`).succeeds()
	s.prints("consume t -K =", "a=1\nb=null\nc=3\n")
	s.start(iotest.OneByteReader(strings.NewReader("a\r\nb\r\n")), "produce u").succeeds()
	s.prints("consume u", "a\nb\n")
	s.pipe("\xff\xfea\x00\n\x00", "produce t").fails("save the input as UTF-8")
}

func TestKeysAndTombstones(t *testing.T) {
	s := withBroker(t, nil)
	s.run("topic create t -c cleanup.policy=compact -c min.compaction.lag.ms=3600000")
	s.pipe("a::1::2\n::empty key\nb::\n", "produce t -K ::").succeeds()
	s.pipe("c::\n", "produce t -K :: --tombstones").succeeds()
	s.pipe("x:y\n\n", "produce t --key d --tombstones").succeeds()
	s.prints("consume t -K = --null <none>", "a=1::2\n=empty key\nb=\nc=<none>\nd=x:y\nd=<none>\n")
	s.pipe("keyless\n", "produce t").fails("every record needs a key")
}

type codecSpy chan uint8

func (c codecSpy) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.FetchBatchMetrics) {
	c <- m.CompressionType
}

func TestEachCompressionReachesTheLog(t *testing.T) {
	s := withBroker(t, nil)
	line := strings.Repeat("compressible ", 100) + "\n"
	for number, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		s.pipe(line, "produce "+name+" --compression "+name).succeeds()
		s.prints("consume "+name, line)

		spy := make(codecSpy, 1)
		c, err := kgo.NewClient(kgo.SeedBrokers(s.broker.Addr()), kgo.ConsumeTopics(name), kgo.WithHooks(spy))
		if err != nil {
			t.Fatal(err)
		}
		if got := <-spy; int(got) != number {
			t.Errorf("%s was stored in codec %d", name, got)
		}
		c.Close()
	}
}

func TestABadLineStopsProduceAfterAllBeforeItAreDelivered(t *testing.T) {
	s := withBroker(t, map[string]string{"message.max.bytes": "2000"})
	good := strings.Repeat("k:v\n", 5000)
	for topic, c := range map[string]struct{ bad, want string }{
		"keyless": {"secret", `line 5001 has no key separator ":"`},
		"long":    {"k:secret" + strings.Repeat("x", 2000-recordOverhead-6), "line 5001 is too long"},
		"huge":    {"k:secret" + strings.Repeat("x", 1<<20), "line 5001 is too long"},
	} {
		j := s.pipe(good+c.bad+"\nk:after\n", "produce -K : "+topic)
		if j.fails(c.want); strings.Contains(j.stderr.String(), "secret") {
			t.Errorf("the error shows the line: %s", j.stderr)
		}
		s.prints("consume -K : "+topic, good)
	}
}

func TestTheLongestLineFollowsTheTopicsLimit(t *testing.T) {
	s := withBroker(t, nil)
	for topic, limit := range map[string]int{"200": 200, "2000000": 2_000_000} {
		s.run("topic create " + topic + " -c max.message.bytes=" + topic)
		lines := strings.Repeat(strings.Repeat("x", limit-recordOverhead)+"\n", 3)
		s.pipe(lines, "produce "+topic).succeeds()
		s.prints("consume "+topic, lines)
	}
}

func TestProduceSaysWhyThereIsNowhereToWrite(t *testing.T) {
	s := withBroker(t, map[string]string{"auto.create.topics.enable": "false"})
	s.fails("produce t", "run 'firn topic create t'")
	s.run("topic create t")
	s.fails("produce t -p 1", "has no partition 1")
}

func TestProduceNamesTheLineThatALostBrokerNeverTook(t *testing.T) {
	s := withBroker(t, nil)
	s.run("topic create t")
	stdin, typing := io.Pipe()
	defer typing.Close()
	j := s.start(stdin, "produce t --timeout 2s")
	_, _ = io.WriteString(typing, "first\n")
	s.pipe("", "consume t --follow -n 1").succeeds()

	s.stopBroker()
	_, _ = io.WriteString(typing, "second\n")
	typing.Close()
	j.fails("line 2 was not acknowledged")
}
