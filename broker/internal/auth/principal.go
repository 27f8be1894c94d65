package auth

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Rules turn the subject of a certificate into a user's name. The first that matches
// wins. With none, the name is the subject.
type Rules []nameRule

type nameRule struct {
	pattern     *regexp.Regexp // nil for DEFAULT
	replacement string
	fold        string // "L", "U" or ""
}

var (
	ruleSyntax  = regexp.MustCompile(`^\s*(?:DEFAULT|(RULE):((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)`)
	replacePart = regexp.MustCompile(`\\.|\$\d+`)
)

// ParseRules reads Kafka's ssl.principal.mapping.rules.
func ParseRules(text string) (rules Rules, err error) {
	for strings.TrimSpace(text) != "" {
		m := ruleSyntax.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf("want DEFAULT or RULE:PATTERN/REPLACEMENT/[LU], with commas between, at %.60q", text)
		}
		rule := nameRule{replacement: replacePart.ReplaceAllStringFunc(m[3], fromJava), fold: m[4]}
		if m[1] != "" {
			// By itself first, so that it cannot close the group around it.
			if _, err = regexp.Compile(m[2]); err == nil {
				rule.pattern, err = regexp.Compile(`^(?:` + m[2] + `)$`)
			}
			if err != nil {
				return nil, err
			}
		}
		rules, text = append(rules, rule), text[len(m[0]):]
	}
	return rules, nil
}

// fromJava respells a part of a replacement. To Go, "$1a" would be a group's name.
func fromJava(part string) string {
	if part[0] == '$' {
		return "${" + part[1:] + "}"
	}
	return strings.ReplaceAll(part[1:], "$", "$$")
}

func (rules Rules) nameOf(cert *x509.Certificate) (string, error) {
	subject, err := subjectOf(cert.RawSubject)
	if err != nil || len(rules) == 0 {
		return subject, err
	}
	for _, r := range rules {
		if r.pattern == nil {
			return subject, nil
		}
		if !r.pattern.MatchString(subject) {
			continue
		}
		name := r.pattern.ReplaceAllString(subject, r.replacement)
		switch r.fold {
		case "L":
			name = strings.ToLower(name)
		case "U":
			name = strings.ToUpper(name)
		}
		return name, nil
	}
	return "", fmt.Errorf("none of ssl.principal.mapping.rules matches the certificate of %.200q", subject)
}

// attributeSET is named so that package asn1 reads it as a set.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

var (
	attributeNames = map[string]string{
		"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
		"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
	}
	needsEscape = regexp.MustCompile(`[,=+<>#;"\\]|^ | $`)
)

// subjectOf spells a subject as Java does, by RFC 2253, so that ACLs made for Kafka
// hold. Package pkix reorders it, and has other names for its attributes.
func subjectOf(raw []byte) (string, error) {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(raw, &sets); err != nil || len(sets) == 0 {
		return "", errors.New("the certificate has no subject to name its user")
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var attributes []string
		for _, a := range set {
			name, value := attributeNames[a.Type.String()], ""
			if _, err := asn1.Unmarshal(a.Value.FullBytes, &value); err == nil && name != "" {
				attributes = append(attributes, name+"="+needsEscape.ReplaceAllString(value, `\$0`))
			} else {
				attributes = append(attributes, fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes))
			}
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ","), nil
}
