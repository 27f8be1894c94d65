package broker

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/broker/internal/statelog"
)

const (
	offsetsTopic      = "__consumer_offsets"
	transactionsTopic = "__transaction_state"
)

// reserved reports whether a name is that of an internal topic, or would keep
// one from being created, since '.' and '_' collide.
func reserved(name string) bool {
	name = strings.ReplaceAll(name, ".", "_")
	return name == offsetsTopic || name == transactionsTopic
}

// pinnedConfigs are those on which an internal topic's state depends. They are
// set on the topic, so that no setting of the broker changes them.
var pinnedConfigs = map[string]string{
	"cleanup.policy": "compact",
	// A load that has read a record must still find the tombstone that follows it.
	"delete.retention.ms": "86400000",
	// With these two, the log refuses no batch for its size or its time.
	"max.message.bytes":      strconv.Itoa(statelog.MaxBatchBytes),
	"message.timestamp.type": "LogAppendTime",
}

// internalConfigs returns the configs of a new internal topic.
func internalConfigs(segmentBytes int64) map[string]string {
	configs := map[string]string{"compression.type": "producer", "segment.bytes": strconv.FormatInt(segmentBytes, 10)}
	maps.Copy(configs, pinnedConfigs)
	return configs
}

// checkInternalConfigs refuses overrides under which an internal topic could lose state.
func checkInternalConfigs(topic string, configs map[string]string) error {
	if !reserved(topic) {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(pinnedConfigs)) {
		if want := pinnedConfigs[name]; configs[name] != want {
			return refuse(kerr.InvalidConfig, "%s holds the broker's own state, so its %s must stay %s", topic, name, want)
		}
	}
	return nil
}
