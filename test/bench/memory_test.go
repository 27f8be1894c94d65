package bench

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	idleTopics, idlePartitions = 5, 4
	// idleTime takes in a look at the broker record, which is all that an idle broker does.
	idleTime = 2500 * time.Millisecond
)

// BenchmarkIdleMemory reports the resident size of a broker that no client uses.
func BenchmarkIdleMemory(b *testing.B) {
	b.Run("bucket=directory", func(b *testing.B) {
		reportMedians(b, func() figures { return idle(b, firnproc.Options{}) })
	})
	b.Run("bucket=minio", func(b *testing.B) {
		server := peers.MinIO(b)
		reportMedians(b, func() figures {
			return idle(b, firnproc.Options{Bucket: server.NewBucket(b), Endpoint: server.Endpoint, Env: server.Env()})
		})
	})
}

// idle measures a new broker, the same one once it has topics with a few
// records in each partition, and its restart.
func idle(b *testing.B, o firnproc.Options) figures {
	broker := firnproc.Start(b, o)
	resident := func() float64 {
		time.Sleep(idleTime)
		bytes := broker.Metrics().Sum("firn_process_resident_memory_bytes")
		if bytes == 0 {
			b.Skip("the broker does not report its resident size on this system")
		}
		return bytes / mib
	}
	f := figures{"MiB-empty": resident()}

	var lines strings.Builder
	for key := range 1000 {
		lines.WriteString(strconv.Itoa(key) + ":value\n")
	}
	for i := range idleTopics {
		topic := "topic-" + strconv.Itoa(i)
		broker.CreateTopic(topic, idlePartitions, "cleanup.policy="+[]string{"compact", "delete"}[i%2])
		broker.Do(lines.String(), "produce", topic, "--key-separator", ":")
		broker.Do("", "consume", topic)
	}
	f["MiB-topics"] = resident()

	broker.Stop()
	broker.Start()
	f["MiB-restart"] = resident()
	broker.Stop()
	return f
}
