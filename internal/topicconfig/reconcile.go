package topicconfig

import "fmt"

// reconcile settles the configs that bound each other. Two values that clash
// are an error only if they were set in the same place.
func reconcile(values map[string]choice) error {
	if err := reconcileLags(values); err != nil {
		return err
	}
	for _, total := range []string{"retention.ms", "retention.bytes"} {
		if err := checkLocalRetention(values, total); err != nil {
			return err
		}
	}
	return nil
}

// reconcileLags lets the more specific lag move the other.
func reconcileLags(values map[string]choice) error {
	const minLag, maxLag = "min.compaction.lag.ms", "max.compaction.lag.ms"
	least, most := values[minLag], values[maxLag]
	switch {
	case least.Int <= most.Int:
	case least.source < most.source:
		values[maxLag] = choice{least.Value, most.source}
	case most.source < least.source:
		values[minLag] = choice{most.Value, least.source}
	default:
		return invalid(maxLag, most.Text, fmt.Errorf("want at least %s, which is %s", minLag, least.Text))
	}
	return nil
}

// checkLocalRetention refuses a topic that asks to keep more on disk than in all.
func checkLocalRetention(values map[string]choice, name string) error {
	const unlimited = -1
	total, local := values[name], values["local."+name]
	if total.source != SourceTopic || local.source != SourceTopic || total.Int < 0 {
		return nil
	}
	if local.Int == unlimited || local.Int > total.Int {
		return invalid("local."+name, local.Text, fmt.Errorf("want -2, or at most %s, which is %s", name, total.Text))
	}
	return nil
}
