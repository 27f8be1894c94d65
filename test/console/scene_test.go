package console

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/testkit/etcdtest"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

var screenshots = flag.String("screenshots", "", "save a picture of every page in this `directory`")

const noDelay = "group.initial.rebalance.delay.ms=0"

// write appends records of 200 bytes, whose keys are drawn from the first few.
func write(t *testing.T, b *firnproc.Broker, topic string, partition int32, records, keys int) {
	t.Helper()
	client := b.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(64<<10))
	defer client.Close()
	random := rand.New(rand.NewPCG(uint64(records), uint64(partition)))
	all := make([]*kgo.Record, records)
	for i := range all {
		all[i] = &kgo.Record{Topic: topic, Partition: partition, Key: fmt.Append(nil, "key-", random.IntN(keys)), Value: make([]byte, 200)}
	}
	must.Pass(t, client.ProduceSync(t.Context(), all...).FirstErr())
}

func commit(t *testing.T, b *firnproc.Broker, group, topic string, offsets ...int64) {
	t.Helper()
	var all kadm.Offsets
	for partition, offset := range offsets {
		all.AddOffset(topic, int32(partition), offset, -1)
	}
	must.Pass(t, kadm.NewClient(b.Client()).CommitAllOffsets(t.Context(), group, all))
}

// join keeps a member, which commits nothing, in a group until the test ends.
func join(b *firnproc.Broker, group, clientID, topic string) {
	b.Client(kgo.ConsumerGroup(group), kgo.ClientID(clientID), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())
}

// startShop returns three brokers that have something of everything.
func startShop(t *testing.T) (brokers []*firnproc.Broker) {
	etcd, bucket := etcdtest.Start(t), "file://"+t.TempDir()
	for node := 1; node <= 3; node++ {
		brokers = append(brokers, firnproc.Start(t, firnproc.Options{
			Bucket: bucket, Flags: []string{"--etcd", etcd.URL, "--node-id", fmt.Sprint(node)},
			Settings: []string{noDelay, "local.disk.bytes=64MiB", "journal.interval.ms=1", fmt.Sprint("broker.rack=zone-", node)},
		}))
	}
	b := brokers[0]
	b.CreateTopic("customers", 3, "cleanup.policy=compact", "min.cleanable.dirty.ratio=1", "segment.bytes=270000", "max.compaction.lag.ms=86400000")
	b.CreateTopic("orders", 2, "segment.bytes=530000", "local.retention.bytes=2000000")
	b.Do("", "topic", "create", "page-views", "--replication-factor", "1")
	for partition, records := range []int{14_000, 9000, 17_000} {
		write(t, b, "customers", int32(partition), records, 6000)
	}
	b.Do("", "compact", "customers")
	b.Do("", "erase", "--topic", "customers", "--key", "key-7", "--wait")
	for partition, records := range []int{5700, 9500, 800} {
		write(t, b, "customers", int32(partition), records, 6000)
	}
	write(t, b, "orders", 0, 26_000, 1000)
	write(t, b, "orders", 1, 18_500, 1000)
	write(t, b, "page-views", 0, 1200, 1000)
	commit(t, b, "billing", "orders", 25_880, 18_460)
	commit(t, b, "search-index", "customers", 18_000, 17_000, 17_500)
	commit(t, b, "warehouse", "orders", 20_000, 16_000)
	join(b, "billing", "billing-1", "orders")
	join(b, "search-index", "indexer-1", "customers")
	return brokers
}

func everyPageShowsTheClusterInBothThemesAndOnAPhone(t *testing.T, chromium *browser) {
	brokers := startShop(t)
	status, err := brokers[0].Status()
	must.Pass(t, err)
	owner := status.Partitions[slices.IndexFunc(status.Partitions, func(p adminapi.PartitionStatus) bool { return p.Topic == "page-views" })].Leader
	p := chromium.open(t, "http://"+brokers[owner%3].Admin, nil)
	look := func(name string, wants ...string) {
		t.Helper()
		p.shows("main", wants...)
		backgrounds := map[string]bool{}
		for _, theme := range []string{"dark", "light", "phone"} {
			if theme == "phone" {
				p.do("resize", 390)
			} else {
				p.do("theme", theme)
			}
			p.holds("document.documentElement.scrollWidth <= innerWidth")
			backgrounds[ask[string](p, "evaluate", "getComputedStyle(document.body).backgroundColor")] = true
			if *screenshots != "" {
				p.do("screenshot", filepath.Join(*screenshots, name+"-"+theme+".png"))
			}
		}
		if p.do("resize", 1200); len(backgrounds) != 2 {
			t.Errorf("the backgrounds of %s are %v", name, backgrounds)
		}
	}
	p.visit("")
	look("overview", "No problems", "Node 1, controller", "zone-3 Serving", "warehouse Empty 0 8,500", "search-index Stable 1", "billing Stable 1 160")
	p.do("click", "text=Topics")
	look("topics", "customers compacted Fine journal, factor 3 3", "page-views Fine disk, factor 1 1 0 B 0 B")
	p.do("click", "text=customers")
	look("topic", "3 partitions", "search-index")
	p.do("click", "text=customers-0")
	look("partition", "Compacted bucket", "Dirty bucket and disk", "Head disk")
	p.visit("groups")
	look("groups", "3 groups")
	p.do("click", "text=billing")
	look("group", "billing-1 127.0.0.1", "orders-0 25,880 26,000 120", "orders-1 18,460 18,500 40")
	p.visit("erasures")
	look("erasures", "Done customers", "User:ANONYMOUS", "3 of 3")
	p.do("click", "tbody a")
	look("erasure", "keys: 1, prefixes: 0", "customers-2 Gone")
	p.holds(`!document.body.innerText.includes('key-7')`)

	// The partition that is only on a disk waits for that disk.
	brokers[owner-1].Kill()
	p.visit("")
	look("blocked", fmt.Sprintf("Where page-views-0 Why It waits for the disk of node %d What to do Start that broker", owner), "Absent", "Not served")
}
