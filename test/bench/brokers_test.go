package bench

import (
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/kafkaproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/test/bench/internal/load"
)

var jvmWarmUp = flag.Duration("warm-up", 30*time.Second, "how long Kafka runs a benchmark's work before it is measured")

// syncEveryAppend is the topic config that makes Kafka as durable as Firn, which ignores it.
const syncEveryAppend = "flush.messages=1"

// A contender is Firn or Kafka, which the benchmarks drive in the same way.
type contender struct {
	addr, dataDir string
	tls           *tls.Config // of the loads, if addr needs it
	pid           func() int
	client        func(...kgo.Opt) *kgo.Client
	admin         *kadm.Client
	topics        *int // made so far, by any listener
}

type firn struct {
	*contender
	*firnproc.Broker
}

func startFirn(b *testing.B, o firnproc.Options) firn {
	broker := firnproc.Start(b, o)
	return firn{newContender(broker.Addr, broker.DataDir, broker.Pid, broker.Client), broker}
}

// restartEmpty leaves the broker with nothing but its bucket, which must be outside its data directory.
func (f firn) restartEmpty(b *testing.B) {
	f.Stop()
	must.Pass(b, os.RemoveAll(f.DataDir))
	f.Start()
}

type kafka struct {
	*contender
	*kafkaproc.Node
}

// startKafka runs Kafka at its defaults, except that it is quick to notice chores.
func startKafka(b *testing.B, settings ...string) kafka { return startKafkaFrom(b, nil, settings...) }

func startKafkaFrom(b *testing.B, classPath []string, settings ...string) kafka {
	return startKafkaWith(b, kafkaproc.Options{ClassPath: classPath, Settings: settings})
}

func startKafkaWith(b *testing.B, o kafkaproc.Options) kafka {
	o.JVM, o.Settings = kafkaproc.ServerJVM, append([]string{
		"log.cleaner.dedupe.buffer.size=134217728", "broker.heartbeat.interval.ms=2000", // the defaults, which tests lower
		"log.segment.delete.delay.ms=100", "log.initial.task.delay.ms=0",
	}, o.Settings...)
	node := kafkaproc.Start(b, o)
	return kafka{newContender(node.Addr, node.DataDir, func() int { return node.Pid }, node.Client), node}
}

func newContender(addr, dataDir string, pid func() int, client func(...kgo.Opt) *kgo.Client) *contender {
	return &contender{addr: addr, dataDir: dataDir, pid: pid, client: client, admin: kadm.NewClient(client()), topics: new(int)}
}

func (c *contender) process() process { return process(c.pid()) }

// newTopic returns once the topic's partitions take writes. Each config is NAME=VALUE.
func (c *contender) newTopic(b *testing.B, partitions int, configs ...string) load.Topic {
	*c.topics++
	t := load.Topic{Addr: c.addr, Name: fmt.Sprint("topic", *c.topics), Partitions: partitions, TLS: c.tls}
	values := map[string]*string{}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		values[name] = &value
	}
	_, err := c.admin.CreateTopic(b.Context(), int32(partitions), -1, values, t.Name)
	must.Pass(b, err)
	c.ends(b, t)
	return t
}

// ends returns the high watermark of each partition.
func (c *contender) ends(b *testing.B, t load.Topic) []int64 {
	ends := make([]int64, t.Partitions)
	firnproc.Eventually(b, func() error {
		listed, err := c.admin.ListEndOffsets(b.Context(), t.Name)
		if err = errors.Join(err, listed.Error()); err == nil && len(listed[t.Name]) != t.Partitions {
			err = fmt.Errorf("%s has %d partitions so far", t.Name, len(listed[t.Name]))
		}
		if err == nil {
			listed.Each(func(o kadm.ListedOffset) { ends[o.Partition] = o.Offset })
		}
		return err
	})
	return ends
}

// expect waits until a consumer can get at least so many records.
func (c *contender) expect(b *testing.B, t load.Topic, records int) {
	firnproc.Eventually(b, func() error {
		missing := int64(records)
		for _, end := range c.ends(b, t) {
			missing -= end
		}
		if missing > 0 {
			return fmt.Errorf("%s lacks %d records", t.Name, missing)
		}
		return nil
	})
}

func (c *contender) alter(b *testing.B, t load.Topic, configs ...string) {
	var changes []kadm.AlterConfig
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		changes = append(changes, kadm.AlterConfig{Name: name, Value: &value})
	}
	altered, err := c.admin.AlterTopicConfigs(b.Context(), changes, t.Name)
	must.Pass(b, err)
	must.Pass(b, altered[0].Err)
}

// drop deletes a topic, and waits until its files have gone from the data directory.
func (c *contender) drop(b *testing.B, t load.Topic) {
	_, err := c.admin.DeleteTopic(b.Context(), t.Name)
	must.Pass(b, err)
	firnproc.Eventually(b, func() error {
		left, err := filepath.Glob(filepath.Join(c.dataDir, t.Name+"-*"))
		if len(left) > 0 {
			return fmt.Errorf("%s is still there", left[0])
		}
		return err
	})
}

// warmUp repeats work for the JVM's optimizing compiler.
func warmUp(work func(i int)) {
	for i, began := 0, time.Now(); time.Since(began) < *jvmWarmUp; i++ {
		work(i)
	}
}
