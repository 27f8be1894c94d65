package topicconfig

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/firnlog/firn/internal/setting"
)

// A config is one row of the table.
type config struct {
	name     string
	kind     setting.Kind
	fallback string
	broker   []synonym
	doc      string                       // what it does; without set, why it does nothing
	set      func(*Config, setting.Value) // nil: it has no effect
}

// hidden marks what Kafka calls an internal config: it has no default, and is
// described only on a topic that sets it.
func (c *config) hidden() bool { return strings.HasPrefix(c.name, "internal.") }

func (c *config) describe() string {
	if c.set == nil {
		return "No effect. " + c.doc
	}
	return c.doc
}

var byName, builtIn = index(table)

func index(rows []*config) (map[string]*config, map[string]choice) {
	names, defaults := map[string]*config{}, map[string]choice{}
	for _, row := range rows {
		names[row.name] = row
		if row.hidden() {
			continue
		}
		v, err := row.kind.Parse(row.fallback)
		if err != nil {
			panic(fmt.Sprintf("topicconfig: the default of %s: %v", row.name, err))
		}
		defaults[row.name] = choice{v, SourceDefault}
	}
	return names, defaults
}

var cleanupPolicy = setting.List.Where(func(v setting.Value) error {
	for _, policy := range v.List {
		if policy != "compact" && policy != "delete" {
			return errors.New(`want "delete", "compact" or "compact,delete"`)
		}
	}
	return nil
})

var alwaysTiered = setting.Bool.Where(func(v setting.Value) error {
	if !v.Bool {
		return errors.New("every topic's log lives in the bucket; leave it out, and use local.retention.ms to keep records on disk too")
	}
	return nil
})

var gzipLevel = setting.IntBetween(-1, 9).Where(func(v setting.Value) error {
	if v.Int == 0 {
		return errors.New("want -1, or a number from 1 to 9")
	}
	return nil
})

var replicaPattern = regexp.MustCompile(`^(\d+:\d+)?$`)

var throttledReplicas = setting.List.Where(func(v setting.Value) error {
	for _, replica := range v.List {
		if v.Text != "*" && !replicaPattern.MatchString(replica) {
			return errors.New("want * or a list of PARTITION:BROKER")
		}
	}
	return nil
})
