package chaos

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/firnlog/firn/test/chaos/internal/history"
)

const (
	partitions = 2
	// Both are short enough to pass many times in a round.
	retention, tombstoneTime = 4 * time.Second, 2 * time.Second
)

// A topic has a factor of 2 unless it is onDisk.
type topic struct {
	name                       string
	onDisk, compacted, expires bool
	// fickle lets the operator change its factor and its policy.
	fickle bool
}

var topics = []topic{
	{name: "plain"},
	{name: "compacted", compacted: true},
	{name: "plain-on-disk", onDisk: true},
	{name: "compacted-on-disk", onDisk: true, compacted: true},
	{name: "expiring", expires: true},
	{name: "fickle", onDisk: true, compacted: true, fickle: true},
}

func (r *round) lossy(t topic) bool { return t.onDisk && r.losesDisks }

func (r *round) createTopics() {
	for _, t := range topics {
		promise := &history.Topic{Compacted: t.compacted, TombstoneTime: tombstoneTime, Lossy: r.lossy(t)}
		args := []string{"topic", "create", t.name, "--partitions", fmt.Sprint(partitions), "-c", "segment.bytes=8192",
			"-c", "min.cleanable.dirty.ratio=0.1", "-c", fmt.Sprint("delete.retention.ms=", tombstoneTime.Milliseconds())}
		if t.onDisk {
			args = append(args, "--replication-factor", "1")
		} else {
			args = append(args, "--replication-factor", "2")
		}
		if promise.Retention = r.forgetAfter; t.expires {
			promise.Retention = retention
		}
		policy := "delete"
		if t.compacted {
			policy = "compact"
		}
		if promise.Retention > 0 {
			args = append(args, "-c", fmt.Sprint("retention.ms=", promise.Retention.Milliseconds()))
		}
		if t.compacted && promise.Retention > 0 {
			policy = "compact,delete"
		}
		args = append(args, "-c", "cleanup.policy="+policy)
		r.Brokers[0].Do("", args...)
		r.history.Topics[t.name] = promise
	}
}

func anyLog(random *rand.Rand) history.Log {
	return history.Log{Topic: pick(random, topics...).name, Partition: random.Int32N(partitions)}
}

func allLogs() (logs []history.Log) {
	for _, t := range topics {
		for p := range int32(partitions) {
			logs = append(logs, history.Log{Topic: t.name, Partition: p})
		}
	}
	return logs
}

// keyAt draws from a few keys that drift with time, so that each is written several
// times and then left alone.
func keyAt(random *rand.Rand, now time.Duration) string {
	return fmt.Sprint("k", int(now/(100*time.Millisecond))+random.IntN(20))
}

func logOf(topic, key string) history.Log {
	return history.Log{Topic: topic, Partition: int32(crc32.ChecksumIEEE([]byte(key)) % partitions)}
}
