package topicconfig

import (
	"iter"
	"math"
	"slices"

	"github.com/firnlog/firn/internal/setting"
)

// Defaults are the values of topics that set none. The zero value gives Firn's own.
type Defaults struct {
	values map[string]choice // by topic config
	given  map[string]string // by broker setting
}

// NewDefaults takes the defaults that are among a broker's settings, such as
// log.retention.hours, and ignores the rest. Errors wrap ErrInvalid.
func NewDefaults(brokerSettings map[string]string) (Defaults, error) {
	d := Defaults{values: map[string]choice{}, given: map[string]string{}}
	for _, row := range table {
		// The first synonym wins, and a bad one is an error even if it loses.
		for _, s := range slices.Backward(row.broker) {
			text, ok := brokerSettings[s.name]
			if !ok {
				continue
			}
			given, v, err := s.parse(row, text)
			if err != nil {
				return Defaults{}, invalid(s.name, text, err)
			}
			d.given[s.name], d.values[row.name] = given.Text, choice{v, SourceBroker}
		}
	}
	if _, err := d.choose(nil); err != nil {
		return Defaults{}, err
	}
	return d, nil
}

// BrokerSettings yields each name that NewDefaults takes, and whether it has an effect.
func BrokerSettings() iter.Seq2[string, bool] {
	return func(yield func(name string, effective bool) bool) {
		for _, row := range table {
			for _, s := range row.broker {
				if !yield(s.name, row.set != nil) {
					return
				}
			}
		}
	}
}

// BrokerName returns the broker setting that holds a topic config's default, or "".
func BrokerName(topicConfig string) string {
	if row := byName[topicConfig]; row != nil && len(row.broker) > 0 {
		return row.broker[0].name
	}
	return ""
}

// A synonym is a broker setting that gives a topic config its default.
type synonym struct {
	name   string
	unitMs int64 // of a time in minutes or hours; else 0
	// forever makes every negative time mean -1, as Kafka has it for retention.
	forever bool
}

func (s synonym) kind(row *config) setting.Kind {
	switch {
	case s.unitMs != 0:
		return setting.Int(math.MinInt32)
	case s.forever:
		return setting.Long(math.MinInt64)
	default:
		return row.kind
	}
}

// parse returns text as the synonym's own value, and as the topic config's.
func (s synonym) parse(row *config, text string) (given, v setting.Value, err error) {
	given, err = s.kind(row).Parse(text)
	switch {
	case err != nil:
	case s.forever && given.Int < 0:
		v = setting.Number(-1)
	case s.unitMs != 0:
		v, err = row.kind.Parse(setting.Number(given.Int * s.unitMs).Text)
	default:
		v = given
	}
	return given, v, err
}
