package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	served         = "NONE"
	topicRefused   = "TOPIC_AUTHORIZATION_FAILED"
	groupRefused   = "GROUP_AUTHORIZATION_FAILED"
	idRefused      = "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"
	clusterRefused = "CLUSTER_AUTHORIZATION_FAILED"
	noSuchTopic    = "UNKNOWN_TOPIC_OR_PARTITION"
	noSuchID       = "UNKNOWN_TOPIC_ID"
	invalid        = "INVALID_REQUEST"
)

// fields has each value of a normalized answer under its whole path, such as .Topics[t].ErrorCode.
type fields map[string]string

func (f fields) add(path string, node any) fields {
	if children, ok := node.(tree); ok {
		for name, child := range children {
			f.add(path+name, child)
		}
	} else {
		f[path] = node.(string)
	}
	return f
}

// values returns those of the fields that match a pattern, sorted and each once.
func (f fields) values(pattern string) (values []string) {
	for path, value := range f {
		if matches(pattern, path) {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// An expectation returns what is wrong with an answer.
type expectation func(fields) error

func (s *script) expect(step string, answer any, want ...expectation) {
	s.t.Helper()
	if len(want) == 0 {
		return
	}
	f := fields{}.add("", s.normalize(answer))
	for _, check := range want {
		if err := check(f); err != nil {
			s.t.Errorf("%s: %v", step, err)
		}
	}
}

// kafkaOrFirn picks what to expect where a difference is accepted.
func (s *script) kafkaOrFirn(kafka, firn string) string {
	if s.broker.isKafka {
		return kafka
	}
	return firn
}

// outcome expects that an answer has these errors and no others. It takes served and closed too.
func outcome(want ...string) expectation { return errorsIn("*", want) }

// outcomeOf is outcome for one topic, group or other element of a list.
func outcomeOf(element string, want ...string) expectation { return errorsIn("*["+element+"]*", want) }

func errorsIn(pattern string, want []string) expectation {
	return func(f fields) error {
		got := slices.DeleteFunc(f.values(pattern+".ErrorCode"), func(code string) bool { return code == served })
		switch {
		case f[""] == closed:
			got = []string{closed}
		case f.values(pattern) == nil:
			got = []string{absent}
		case len(got) == 0:
			got = []string{served}
		}
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("the outcome of %s is %v, want %v", pattern, got, want)
		}
		return nil
	}
}

// field expects a value in all fields that match a pattern, and that there is one.
func field(pattern string, want any) expectation {
	return func(f fields) error {
		if got := f.values(pattern); !slices.Equal(got, []string{fmt.Sprint(want)}) {
			return fmt.Errorf("%s is %v, want %v", pattern, got, want)
		}
		return nil
	}
}

// lacks expects that no field matches a pattern.
func lacks(pattern string) expectation {
	return func(f fields) error {
		if got := f.values(pattern); got != nil {
			return fmt.Errorf("%s is %v, want nothing", pattern, got)
		}
		return nil
	}
}

// lists expects exactly these elements in the lists of a name, such as Topics.
func lists(list string, want ...string) expectation {
	return func(f fields) error {
		got := map[string]bool{}
		for path := range f {
			if _, rest, ok := strings.Cut(path, "."+list+"["); ok {
				element, _, _ := strings.Cut(rest, "]")
				got[element] = true
			}
		}
		if got := slices.Sorted(maps.Keys(got)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("%s has %q, want %q", list, got, want)
		}
		return nil
	}
}

// hides expects that no field has the name or the id of a topic.
func hides(name string) expectation {
	return func(f fields) error {
		for path, value := range f {
			if strings.Trim(value, `"`) == name {
				return fmt.Errorf("%s gives away %s", path, value)
			}
		}
		return nil
	}
}

// operations is the bit field in which an answer says what its user may do.
func operations(ops ...operation) (bits int32) {
	for _, op := range ops {
		bits |= 1 << op
	}
	return bits
}
