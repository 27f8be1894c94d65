package differential

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/kafkaproc"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// settings are given to both brokers.
var settings = []string{
	"num.partitions=2",
	"group.initial.rebalance.delay.ms=0",
	"group.min.session.timeout.ms=100",
	"transaction.state.log.num.partitions=2",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms=100",
}

// A broker is Kafka or Firn.
type broker struct {
	addr    string
	isKafka bool
	// plaintext is set if addr takes SASL. It is the listener that asks for no login.
	plaintext string
	// usersTaken counts the accounts that scenarios have been given.
	usersTaken atomic.Int32

	versions map[kmsg.Key]span
	// topicConfigs are the names that Kafka has, on Firn too.
	topicConfigs []string
	// compact asks for a topic to be compacted soon.
	compact func(t *testing.T, topic string)
	// barrier is nil if a change to a topic is in effect once it is answered.
	barrier *barrier
}

type span struct{ first, last int16 }

func startBrokers(t *testing.T) (kafka, firn *broker) {
	s3 := peers.MinIO(t)
	process := firnproc.Start(t, firnproc.Options{Bucket: s3.NewBucket(t), Endpoint: s3.Endpoint, Env: s3.Env(), Settings: settings})
	firn = &broker{addr: process.Addr, versions: advertised(t, process.Addr), compact: func(t *testing.T, topic string) {
		if r := firnproc.Run(t, nil, "", "compact", topic, "--admin", process.Admin); r.Code != 0 {
			t.Fatalf("firn compact exited %d:\n%s", r.Code, r.Stderr)
		}
	}}

	kafka = startKafka(t, kafkaproc.Options{})
	kafka.warmUp(t, firn.versions)
	firn.warmUp(t, firn.versions)
	kafka.barrier = &barrier{}
	firn.topicConfigs = kafka.topicConfigs
	return kafka, firn
}

func startKafka(t *testing.T, o kafkaproc.Options) *broker {
	o.Settings = slices.Concat([]string{"offsets.topic.num.partitions=8", "log.cleaner.backoff.ms=50", "group.coordinator.append.linger.ms=0"}, settings, o.Settings)
	// With this feature, a new cluster already has a setting changed at run time.
	o.Features = []string{"eligible.leader.replicas.version=0"}
	node := kafkaproc.Start(t, o)
	kafka := &broker{addr: node.Addr, isKafka: true, versions: advertised(t, node.Addr), compact: func(*testing.T, string) {}}
	// Like Firn, Kafka advertises older versions for librdkafka's sake. It serves none of them.
	kafka.versions[kmsg.Produce] = span{3, kafka.versions[kmsg.Produce].last}
	return kafka
}

// dial returns a connection that may do everything.
func (b *broker) dial(t *testing.T) *conn {
	if b.plaintext != "" {
		return b.dialAs(t, superUser)
	}
	return dial(t, b.addr)
}

const (
	warmUpPrefix = "r0-"
	barrierTopic = warmUpPrefix + "barrier"
)

func (b *broker) warmUp(t *testing.T, versions map[kmsg.Key]span) {
	round{prefix: warmUpPrefix, versions: scenario{}.rounds(t, versions)[0]}.play(t, b, scenario{run: warmUp})
}

// warmUp waits for what a broker prepares on first use, answering "try again" meanwhile.
func warmUp(s *script) {
	t := s.topic("barrier", 1)
	for _, c := range s.must(describeConfigs(topicResource, t.name)).(*kmsg.DescribeConfigsResponse).Resources[0].Configs {
		s.broker.topicConfigs = append(s.broker.topicConfigs, c.Name)
	}
	s.until(func() error { return firstError(s.send(kmsg.NewPtrInitProducerIDRequest())) })
	s.until(func() error { return firstError(s.send(findCoordinator(0, s.name("group")))) })
	s.until(func() error { return firstError(s.send(fetchOffsets(s.name("group")))) })
	s.until(func() error { return firstError(s.send(findCoordinator(1, s.name("transactor")))) })
	s.until(func() error { return firstError(s.send(kmsg.NewPtrListTransactionsRequest())) })
	s.transactor("transactor")
}

func advertised(t *testing.T, addr string) map[kmsg.Key]span {
	c, req := dial(t, addr), kmsg.NewPtrApiVersionsRequest()
	c.write(req)
	resp, ok := c.read(req).(*kmsg.ApiVersionsResponse)
	if !ok || len(resp.ApiKeys) == 0 {
		t.Fatalf("%s lists no APIs", addr)
	}
	versions := map[kmsg.Key]span{}
	for _, k := range resp.ApiKeys {
		versions[kmsg.Key(k.ApiKey)] = span{k.MinVersion, k.MaxVersion}
	}
	return versions
}

// controllerAPIs are answered by Kafka's controller before its broker has heard.
var controllerAPIs = each(
	kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs,
	kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterUserSCRAMCredentials,
)

// A barrier waits until Kafka's broker has caught up with its controller. The
// broker applies changes in order, so it is enough to see a later one.
type barrier struct {
	mu   sync.Mutex
	last int
}

func (b *barrier) await(s *script) {
	// A change shows before the others of its batch are applied. Those are done
	// when one shows that was made after that.
	for range 2 {
		mark := b.mark(s)
		s.until(func() error {
			resp := s.exchange(describeConfigs(topicResource, barrierTopic, "flush.ms")).(*kmsg.DescribeConfigsResponse)
			if c := resp.Resources[0].Configs[0]; c.Source == kmsg.ConfigSourceDynamicTopicConfig {
				if seen, _ := strconv.Atoi(*c.Value); seen >= mark {
					return nil
				}
			}
			return fmt.Errorf("change %d has not reached Kafka's broker", mark)
		})
	}
}

func (b *barrier) mark(s *script) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last++
	s.check(firstError(s.exchange(editConfigs(topicResource, barrierTopic, set("flush.ms", strconv.Itoa(b.last))))))
	return b.last
}
