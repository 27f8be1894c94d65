package topicconfig

import (
	"slices"
	"strings"

	"github.com/firnlog/firn/internal/setting"
)

// Source says where a value was set. It is numbered as in DescribeConfigs,
// where the more specific source has the lower number.
type Source int8

// The sources that a value can have.
const (
	SourceTopic   Source = 1 // DYNAMIC_TOPIC_CONFIG
	SourceBroker  Source = 4 // STATIC_BROKER_CONFIG
	SourceDefault Source = 5 // DEFAULT_CONFIG
)

// Type is a value's type, numbered as in DescribeConfigs.
type Type = setting.Type

// An Entry describes one config or setting.
type Entry struct {
	Name, Value string
	Null        bool
	Source      Source
	Type        Type
	Doc         string
	Synonyms    []Synonym // every place that gives it a value, the winner first
}

// A Synonym is a value that applies if none before it does.
type Synonym struct {
	Name, Value string
	Source      Source
}

// Describe returns every topic config, by name, for overrides that Resolve accepts.
func (d Defaults) Describe(overrides map[string]string) []Entry {
	values, _ := d.choose(overrides) // a bad override has no effect to describe
	entries := make([]Entry, 0, len(table))
	for _, row := range table {
		v, ok := values[row.name]
		if !ok {
			continue
		}
		e := Entry{Name: row.name, Value: v.Text, Source: v.source, Type: row.kind.Type, Doc: row.describe()}
		if v.source == SourceTopic {
			e.Synonyms = []Synonym{{row.name, v.Text, SourceTopic}}
		}
		e.Synonyms = append(e.Synonyms, d.synonyms(row)...)
		entries = append(entries, e)
	}
	return sorted(entries)
}

// DescribeBroker returns the broker settings that hold topics' defaults, by name.
func (d Defaults) DescribeBroker() []Entry {
	var entries []Entry
	for _, row := range table {
		synonyms := d.synonyms(row)
		for _, s := range row.broker {
			e := Entry{Name: s.name, Null: true, Source: SourceDefault, Type: s.kind(row).Type, Doc: "The default of " + row.name + "."}
			for _, own := range synonyms {
				if own.Name != s.name {
					continue
				}
				if e.Null {
					e.Value, e.Source, e.Null = own.Value, own.Source, false
				}
				e.Synonyms = append(e.Synonyms, own)
			}
			entries = append(entries, e)
		}
	}
	return sorted(entries)
}

// synonyms lists the broker settings that were given for row, then the
// built-in default, which Kafka files under the last of their names.
func (d Defaults) synonyms(row *config) []Synonym {
	if len(row.broker) == 0 {
		return nil
	}
	var list []Synonym
	for _, s := range row.broker {
		if text, ok := d.given[s.name]; ok {
			list = append(list, Synonym{s.name, text, SourceBroker})
		}
	}
	last, v := row.broker[len(row.broker)-1], builtIn[row.name].Value
	if last.unitMs != 0 {
		v = setting.Number(v.Int / last.unitMs)
	}
	return append(list, Synonym{last.name, v.Text, SourceDefault})
}

func sorted(entries []Entry) []Entry {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}
