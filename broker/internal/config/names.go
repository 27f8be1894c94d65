package config

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/firnlog/firn/internal/setting"
	"github.com/firnlog/firn/internal/topicconfig"
)

//go:embed kafka_names.txt
var kafkaNames string

// knownNames maps each name that Kafka or Firn knows to whether it has an effect.
func knownNames() map[string]bool {
	names := map[string]bool{}
	for line := range strings.Lines(kafkaNames) {
		if name := strings.TrimSpace(line); name != "" && name[0] != '#' {
			names[name] = false
		}
	}
	maps.Insert(names, topicconfig.BrokerSettings())
	for _, row := range table {
		names[row.name] = true
	}
	return names
}

// Under these prefixes, plug-ins and distributions choose their own names.
var pluginPrefixes = []string{
	"config.providers.", "rsm.config.", "rlmm.config.", "remote.log.metadata.",
	"kafka.", "confluent.", "cruise.control.", "strimzi.",
}

func belongsToPlugin(name string) bool {
	return slices.ContainsFunc(pluginPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// suggest says what to write in place of an unknown name.
func suggest(name string, known map[string]bool) string {
	if own := topicconfig.BrokerName(name); own != "" {
		return "that is a topic config; a broker takes " + own
	}
	return "the nearest is " + setting.Nearest(name, slices.Sorted(maps.Keys(known)))
}

// quoteName hides what has no dot, and so is likelier a stray line of a key or a
// password than a setting.
func quoteName(name string) string {
	if !strings.Contains(name, ".") {
		return fmt.Sprintf("%.4q (%d characters)", name, len(name))
	}
	return strconv.Quote(name)
}
