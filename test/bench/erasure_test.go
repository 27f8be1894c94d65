package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

var (
	erasureMiB = flag.Int("erasure-mib", 10<<10, "the size of BenchmarkErasure's topic")
	// Spread over the whole topic, they would have all of it rewritten, which doubles the run.
	spreadMiB = flag.Int("erasure-spread-mib", 1<<10, "how much of that topic its thousand keys are spread over")
)

// BenchmarkErasure counts what erasures move to and from the bucket. The topic
// has one partition of 1 KiB records with distinct keys. It is loaded once, and
// is compacted half way. Bytes do not vary as times do, so there is one round.
//
// Each erasure meets a broker with an empty disk and empty caches.
func BenchmarkErasure(b *testing.B) {
	server := peers.MinIO(b)
	proxy := s3proxy.New(b, server.Endpoint)
	broker := firnproc.Start(b, firnproc.Options{
		Bucket: server.NewBucket(b), Endpoint: server.Endpoint, Env: server.Env(), Settings: []string{"local.disk.bytes=2GiB"},
	})
	broker.CreateTopic("t", 1, "retention.ms=-1", "local.retention.bytes=0")
	records := *erasureMiB * mib / recordBytes
	loadCustomers(b, broker, records)
	broker.Endpoint = proxy.Endpoint

	spread := min(*spreadMiB*mib/recordBytes, records)
	victims := rand.New(rand.NewPCG(1, 1)).Perm(spread)
	// A sub-benchmark would run its work more than once, and an erasure cannot be repeated.
	erase := func(name string, keys int) {
		broker.Stop()
		must(b, os.RemoveAll(broker.DataDir))
		broker.Start()
		var lines strings.Builder
		for _, victim := range victims[:keys] {
			fmt.Fprintf(&lines, "%s\n", appendCustomer(nil, victim))
		}
		victims = victims[keys:]

		replaced := objectSizes(b, server, broker.Bucket)
		proxy.ResetRequests()
		began := time.Now()
		eraseAndWait(b, broker, lines.String(), keys)
		took, topic := time.Since(began), float64(records*recordBytes)
		var read, written float64
		requests := proxy.Requests()
		for _, r := range requests {
			read, written = read+float64(r.Returned), written+float64(r.Uploaded)
		}
		// One pass reads each object that it replaces once.
		for key := range objectSizes(b, server, broker.Bucket) {
			delete(replaced, key)
		}
		var once float64
		for _, size := range replaced {
			once += float64(size)
		}
		segments, _ := proxy.Count(http.MethodPut, ".seg")
		b.Logf("%-18s moved %7.3f%% of the topic: read %8.1f MiB (%.2f times what it replaced), wrote %8.1f MiB in %3d segments; %5d requests, %5.1f s",
			name, 100*(read+written)/topic, read/mib, read/once, written/mib, segments, len(requests), took.Seconds())
		b.ReportMetric(100*(read+written)/topic, "%moved/"+name)
	}

	erase("uncompacted-first", 1)
	erase("uncompacted-second", 1)
	broker.Do("", "topic", "alter", "t", "-c", "cleanup.policy=compact")
	broker.Do("", "compact", "t")
	erase("compacted", 1)
	erase("compacted-1000", 1000)
	b.ReportMetric(0, "ns/op")
}

func objectSizes(b *testing.B, server *peers.S3Server, url string) map[string]int64 {
	sizes := map[string]int64{}
	in := &s3.ListObjectsV2Input{Bucket: aws.String(strings.TrimPrefix(url, "s3://"))}
	for pages := s3.NewListObjectsV2Paginator(server.Client, in); pages.HasMorePages(); {
		page, err := pages.NextPage(b.Context())
		must(b, err)
		for _, o := range page.Contents {
			sizes[*o.Key] = *o.Size
		}
	}
	return sizes
}

func appendCustomer(key []byte, number int) []byte {
	return strconv.AppendInt(append(key, "customer-"...), int64(number), 10)
}

func loadCustomers(b *testing.B, broker *firnproc.Broker, records int) {
	payload := make([]byte, 4*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload)
	client := broker.Client(kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()

	var acknowledged atomic.Int64
	spare := sync.Pool{New: func() any { return new(kgo.Record) }}
	promise := func(r *kgo.Record, err error) {
		if err == nil {
			acknowledged.Add(1)
		}
		spare.Put(r)
	}
	began := time.Now()
	for i := range records {
		r := spare.Get().(*kgo.Record)
		key := appendCustomer(r.Key[:0], i)
		*r = kgo.Record{Key: key, Value: payload[i*recordBytes%len(payload):][:recordBytes-len(key)]}
		client.Produce(b.Context(), r, promise)
	}
	must(b, client.Flush(b.Context()))
	if acknowledged.Load() != int64(records) {
		b.Fatalf("%d of %d records were acknowledged", acknowledged.Load(), records)
	}
	b.Logf("loaded %d MiB in %.1f s", *erasureMiB, time.Since(began).Seconds())
}

// eraseAndWait requires one match for each key.
func eraseAndWait(b *testing.B, broker *firnproc.Broker, lines string, keys int) {
	var r erasure.Receipt
	must(b, json.Unmarshal([]byte(broker.Do(lines, "erase", "--topic", "t", "--keys-from", "-", "--json")), &r))
	// One command may take no longer than Patience.
	for waits := 0; r.State != erasure.Done; waits++ {
		result := broker.Try("", "erasures", r.ID, "--wait", "--max-wait", (firnproc.Patience / 2).String(), "--json")
		if json.Unmarshal([]byte(result.Stdout), &r) != nil || r.State == erasure.Blocked || waits == 30 {
			b.Fatalf("the erasure does not finish:\n%s", result.Stderr)
		}
	}
	if !slices.Equal(r.Matches, slices.Repeat([]int64{1}, keys)) {
		b.Fatalf("the keys matched %v", r.Matches)
	}
}
