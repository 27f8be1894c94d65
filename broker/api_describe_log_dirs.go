package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/wire"
)

// Web consoles take a broker that lacks this API to be offline.
func (h *handlers) describeLogDirsAPI() wire.API { return wire.Handle(0, 4, h.describeLogDirs) }

// describeLogDirs reports the bytes on the local disk and not those in the
// bucket, as Kafka does with tiered storage. It leaves out what it does not have.
func (h *handlers) describeLogDirs(_ context.Context, _ *wire.Request, req *kmsg.DescribeLogDirsRequest) (wire.Reply, error) {
	asked := make(map[topicPartition]bool)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			asked[topicPartition{t.Topic, p}] = true
		}
	}

	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = h.settings.DataDir
	for _, t := range h.store.Catalog().All() {
		topic := kmsg.DescribeLogDirsResponseDirTopic{Topic: t.Name}
		for p := range t.Partitions {
			if req.Topics != nil && !asked[topicPartition{t.Name, p}] {
				continue
			}
			if l, err := h.store.Log(t.ID, p); err == nil {
				topic.Partitions = append(topic.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: p, Size: l.LocalBytes()})
			}
		}
		if topic.Partitions != nil {
			dir.Topics = append(dir.Topics, topic)
		}
	}
	resp := kmsg.NewPtrDescribeLogDirsResponse()
	resp.Dirs = []kmsg.DescribeLogDirsResponseDir{dir}
	return wire.Reply{Body: resp}, nil
}
