// Package setting reads the values of topic configs and broker settings. It
// takes what Kafka takes, and spells each value as Kafka describes it. Its
// errors say what is wanted; the caller adds the name and the text.
package setting

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Type is a value's type, numbered as in DescribeConfigs.
type Type int8

// The types that Firn's settings have.
const (
	TypeBoolean Type = 1
	TypeString  Type = 2
	TypeInt     Type = 3
	TypeLong    Type = 5
	TypeDouble  Type = 6
	TypeList    Type = 7
	// TypePassword describes a string whose value is kept back.
	TypePassword Type = 9
)

// A Value has Text, and the field that goes with its type.
type Value struct {
	Text  string // as it is described
	Bool  bool
	Int   int64
	Float float64
	List  []string
}

// A Kind is a type and the values of it that are allowed.
type Kind struct {
	Type  Type
	parse func(text string) (Value, error)
}

// Parse reads text, less the space around it.
func (k Kind) Parse(text string) (Value, error) { return k.parse(strings.TrimSpace(text)) }

// Where narrows k to the values that check accepts.
func (k Kind) Where(check func(Value) error) Kind {
	return Kind{k.Type, func(text string) (Value, error) {
		v, err := k.parse(text)
		if err != nil {
			return Value{}, err
		}
		return v, check(v)
	}}
}

// Bool is true or false, in any case.
var Bool = Kind{TypeBoolean, func(text string) (Value, error) {
	text = strings.ToLower(text)
	if text != "true" && text != "false" {
		return Value{}, errors.New("want true or false")
	}
	return Value{Text: text, Bool: text == "true"}, nil
}}

// String is any text.
var String = Kind{TypeString, func(text string) (Value, error) { return Value{Text: text}, nil }}

// List is any number of items between commas. They keep their order.
var List = Kind{TypeList, func(text string) (Value, error) {
	if text == "" {
		return Value{}, nil
	}
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return Value{Text: strings.Join(items, ","), List: items}, nil
}}

// OneOf is one of the given words, in their case.
func OneOf(words ...string) Kind {
	return String.Where(func(v Value) error {
		if !slices.Contains(words, v.Text) {
			return fmt.Errorf("want one of %s", strings.Join(words, ", "))
		}
		return nil
	})
}

// Int is a 32-bit number from least up.
func Int(least int64) Kind { return IntBetween(least, math.MaxInt32) }

// IntBetween is a 32-bit number from least to most.
func IntBetween(least, most int64) Kind { return whole(TypeInt, least, most) }

// Long is a 64-bit number from least up.
func Long(least int64) Kind { return whole(TypeLong, least, math.MaxInt64) }

func whole(t Type, least, most int64) Kind {
	return Kind{t, func(text string) (Value, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		switch {
		case errors.Is(err, strconv.ErrSyntax):
			return Value{}, errors.New("want a whole number, with no unit")
		case n < least && most >= math.MaxInt32:
			return Value{}, fmt.Errorf("want %d or more", least)
		case err != nil || n < least || n > most:
			return Value{}, fmt.Errorf("want a number from %d to %d", least, most)
		}
		return Number(n), nil
	}}
}

// Number returns the Value of n.
func Number(n int64) Value { return Value{Text: strconv.FormatInt(n, 10), Int: n} }

// Double is a number from least to most, with or without a fraction.
func Double(least, most float64) Kind {
	return Kind{TypeDouble, func(text string) (Value, error) {
		f, err := strconv.ParseFloat(text, 64)
		switch {
		case err == nil && least <= f && f <= most:
			return Value{Text: javaDouble(f), Float: f}, nil
		case most == math.MaxFloat64:
			return Value{}, fmt.Errorf("want a number, %v or more", least)
		default:
			return Value{}, fmt.Errorf("want a number from %v to %v, such as 0.5", least, most)
		}
	}}
}

// javaDouble spells f as Double.toString does, since tools that manage topics
// compare the text that they read back.
func javaDouble(f float64) string {
	style := byte('E')
	if size := math.Abs(f); size == 0 || 1e-3 <= size && size < 1e7 {
		style = 'f'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(f, style, -1, 64), "E")
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	if !scientific {
		return digits
	}
	n, _ := strconv.Atoi(exponent) // FormatFloat wrote it
	return digits + "E" + strconv.Itoa(n)
}
