package credential

import (
	"errors"
	"regexp"
	"strings"
)

// A Login is the value of sasl.jaas.config: one login module, and its options.
type Login struct {
	Module  string // the last part of the class's name, such as PlainLoginModule
	Options map[string]string
}

const jaasWord = `("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"'=;]+)`

var (
	jaasHead   = regexp.MustCompile(`^\s*(?:[\w$]+\.)*([\w$]+)\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`^\s*` + jaasWord + `\s*=\s*` + jaasWord)
	jaasEscape = regexp.MustCompile(`\\.`)

	errJAAS = errors.New(`want one login module, as in: org.apache.kafka.common.security.plain.PlainLoginModule required NAME="VALUE";`)
)

// ParseJAAS reads the value of sasl.jaas.config.
func ParseJAAS(text string) (Login, error) {
	head := jaasHead.FindStringSubmatch(text)
	if head == nil {
		return Login{}, errJAAS
	}
	login := Login{Module: head[1], Options: map[string]string{}}
	for text = text[len(head[0]):]; strings.TrimSpace(text) != ";"; {
		option := jaasOption.FindStringSubmatch(text)
		if option == nil {
			return Login{}, errJAAS
		}
		login.Options[unquote(option[1])], text = unquote(option[2]), text[len(option[0]):]
	}
	return login, nil
}

func unquote(word string) string {
	if word[0] != '"' && word[0] != '\'' {
		return word
	}
	return jaasEscape.ReplaceAllStringFunc(word[1:len(word)-1], func(escape string) string {
		if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		}
		return escape[1:]
	})
}
