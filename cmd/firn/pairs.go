package main

import (
	"errors"
	"maps"
	"strings"
)

// pairs is a NAME=VALUE flag that may be repeated.
type pairs struct{ typed, inherited map[string]string }

func (p *pairs) String() string { return "" }
func (p *pairs) Type() string   { return "NAME=VALUE" }

func (p *pairs) Set(text string) error { return addPair(&p.typed, text) }

// setFromVariable takes pairs between spaces, since values hold commas. If a
// value has a space in it, the pairs go one a line.
func (p *pairs) setFromVariable(text string) error {
	separator := " "
	if strings.Contains(text, "\n") {
		separator = "\n"
	}
	for pair := range strings.SplitSeq(text, separator) {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		if err := addPair(&p.inherited, pair); err != nil {
			return err
		}
	}
	return nil
}

// over returns base with the variable's pairs laid over it, and then the flags'.
func (p *pairs) over(base map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range []map[string]string{base, p.inherited, p.typed} {
		maps.Copy(all, layer)
	}
	return all
}

func addPair(to *map[string]string, text string) error {
	name, value, ok := strings.Cut(text, "=")
	if name = strings.TrimSpace(name); !ok || name == "" {
		return errors.New("want NAME=VALUE")
	}
	if *to == nil {
		*to = map[string]string{}
	}
	(*to)[name] = strings.TrimSpace(value)
	return nil
}
