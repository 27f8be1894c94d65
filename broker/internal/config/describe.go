package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/firnlog/firn/internal/kafkaconf"
	"github.com/firnlog/firn/internal/setting"
	"github.com/firnlog/firn/internal/topicconfig"
)

// Describe returns the settings that have an effect and the defaults of topics, by name.
func (s *Settings) Describe() []topicconfig.Entry {
	entries, inForce := s.TopicDefaults.DescribeBroker(), s.inForce()
	for _, row := range table {
		e := topicconfig.Entry{Name: row.name, Null: true, Source: topicconfig.SourceDefault, Type: row.kind.Type, Doc: row.doc}
		if text := cmp.Or(inForce[row.name], s.given[row.name].Text); text != "" {
			e.Synonyms = append(e.Synonyms, topicconfig.Synonym{Name: row.name, Value: text, Source: topicconfig.SourceBroker})
		}
		if v, err := row.kind.Parse(row.fallback); err == nil && row.fallback != "" {
			e.Synonyms = append(e.Synonyms, topicconfig.Synonym{Name: row.name, Value: v.Text, Source: topicconfig.SourceDefault})
		}
		if len(e.Synonyms) > 0 {
			e.Value, e.Source, e.Null = e.Synonyms[0].Value, e.Synonyms[0].Source, false
		}
		if kafkaconf.IsSecret(row.name) {
			e.Value, e.Null, e.Synonyms, e.Type = "", true, nil, setting.TypePassword
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b topicconfig.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

// inForce reads back the fields that a flag may have changed since Parse.
func (s *Settings) inForce() map[string]string {
	values := map[string]string{"log.dirs": s.DataDir, "admin.address": s.Admin, "bucket": s.Bucket, "s3.endpoint": s.S3Endpoint}
	var listeners, advertised []string
	for _, l := range s.Listeners {
		if l.Listen != "" {
			listeners = append(listeners, l.Name+"://"+l.Listen)
		}
		if l.Advertise != "" {
			advertised = append(advertised, l.Name+"://"+l.Advertise)
		}
	}
	values["listeners"], values["advertised.listeners"] = strings.Join(listeners, ","), strings.Join(advertised, ",")
	if s.NodeID >= 0 {
		values["node.id"] = strconv.Itoa(int(s.NodeID))
		values["broker.id"] = values["node.id"]
	}
	return values
}
