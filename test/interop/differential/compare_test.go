package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	absent  = "absent"
	present = "present"
)

// A difference is one field in which the two brokers' answers to a step disagree.
type difference struct {
	step, field string
	kafka, firn string
	versions    []int16
}

func (d difference) String() string {
	return fmt.Sprintf("%s: %s is %.80s in Kafka and %.80s in Firn", d.step, d.field, d.kafka, d.firn)
}

// compare returns the differences between two normalized answers.
func compare(path string, kafka, firn any) (found []difference) {
	k, kafkaIsTree := kafka.(tree)
	f, firnIsTree := firn.(tree)
	if !kafkaIsTree || !firnIsTree {
		if d := (difference{field: path, kafka: summary(kafka), firn: summary(firn)}); d.kafka != d.firn {
			found = append(found, d)
		}
		return found
	}

	failed := f[".ErrorCode"] != nil && f[".ErrorCode"] != errorName(0)
	either := maps.Clone(k)
	maps.Copy(either, f)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if name == ".ErrorMessage" && failed && f[name] == someText {
			continue // Firn may explain an error that Kafka leaves bare
		}
		found = append(found, compare(path+name, k[name], f[name])...)
	}
	return found
}

func summary(node any) string {
	switch node := node.(type) {
	case nil:
		return absent
	case string:
		return node
	}
	return present
}

// An allowance accepts the differences that match all of its patterns. In a
// pattern * stands for any text, and | separates alternatives.
type allowance struct {
	subject     string // the row of the manual that gives the reason
	step, field string
	kafka, firn string
}

func (d difference) isAllowedBy(a allowance) bool {
	return matches(a.step, d.step) && matches(a.field, d.field) && matches(a.kafka, d.kafka) && matches(a.firn, d.firn)
}

func matches(pattern, text string) bool {
	return slices.ContainsFunc(strings.Split(pattern, "|"), func(pattern string) bool { return glob(pattern, text) })
}

func glob(pattern, text string) bool {
	head, tail, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == text
	}
	rest, ok := strings.CutPrefix(text, head)
	for i := 0; ok && i <= len(rest); i++ {
		if glob(tail, rest[i:]) {
			return true
		}
	}
	return false
}
