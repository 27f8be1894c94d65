package wire

import (
	"bytes"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A layout is the fields of a structure in one version, in the order in which
// they are sent, less its tagged fields. It is enough to step over a request and
// count what decoding it would allocate, which kmsg does without asking.
type layout []field

type field struct {
	kind    fieldKind
	width   int    // of a fixed field, or of the length of a string or of bytes
	element *field // of an array
	memory  int    // that this takes as an element, once decoded
	fields  layout // of a structure
}

type fieldKind int8

const (
	fixed fieldKind = iota
	text            // which decoding copies
	blob            // which it does not
	array
	structure
	optional // a structure after a byte that says whether it is there
)

// layoutOf learns a layout from kmsg itself, so that it cannot fall out of step.
// kmsg declares fields in the order in which it sends them. What is left to find is
// which ones a version has, and which are tagged, and both show when one is changed.
func layoutOf(key kmsg.Key, version int16) layout {
	req := key.Request()
	req.SetVersion(version)
	return prober{req}.fieldsOf(reflect.ValueOf(req).Elem(), 1) // the first is the version
}

type prober struct{ req kmsg.Request }

// Each structure is given two unknown tags while it is probed. They follow their
// count, unless a tagged field comes between.
const probeTag, probeText = 100, "probe"

var (
	untagged = []byte("\x02\x64\x05" + probeText) // the count, the tag and its length
	tagsType = reflect.TypeFor[kmsg.Tags]()
)

// fieldsOf probes s, which is a part of the request, from its field first on.
func (p prober) fieldsOf(s reflect.Value, first int) (l layout) {
	for i := first; i < s.NumField(); i++ {
		if v := s.Field(i); v.Type() != tagsType && p.inPlace(s, v) {
			l = append(l, p.describe(v))
		}
	}
	return l
}

// inPlace reports whether v, a field of s, is sent and is not tagged.
func (p prober) inPlace(s, v reflect.Value) bool {
	if tags := s.FieldByName("UnknownTags"); tags.IsValid() {
		defer tags.SetZero()
		tags.Addr().Interface().(*kmsg.Tags).Set(probeTag, []byte(probeText))
		tags.Addr().Interface().(*kmsg.Tags).Set(probeTag+1, nil)
	}
	defer v.Set(reflect.ValueOf(v.Interface()))
	before := p.req.AppendTo(nil)
	disturb(v)
	after := p.req.AppendTo(nil)
	return !bytes.Equal(before, after) && bytes.Contains(before, untagged) == bytes.Contains(after, untagged)
}

func (p prober) describe(v reflect.Value) field {
	t := v.Type()
	switch {
	case t.Kind() == reflect.String, t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.String:
		return field{kind: text, width: 2}
	case t == reflect.TypeFor[[]byte]():
		return field{kind: blob, width: 4}
	case t.Kind() == reflect.Slice:
		defer v.SetZero()
		v.Set(reflect.Append(v, fresh(t.Elem()).Elem()))
		element := p.describe(v.Index(0))
		element.memory = int(t.Elem().Size())
		return field{kind: array, element: &element}
	case t.Kind() == reflect.Pointer:
		defer v.SetZero()
		v.Set(fresh(t.Elem()))
		return field{kind: optional, fields: p.fieldsOf(v.Elem(), 0)}
	case t.Kind() == reflect.Struct:
		return field{kind: structure, fields: p.fieldsOf(v, 0)}
	}
	return field{kind: fixed, width: int(t.Size())}
}

// fresh returns a pointer to a value of t that has its defaults.
func fresh(t reflect.Type) reflect.Value {
	v := reflect.New(t)
	if d, ok := v.Interface().(interface{ Default() }); ok {
		d.Default()
	}
	return v
}

// disturb gives v, and all within it, a value that is no field's default.
func disturb(v reflect.Value) {
	const odd = 77
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		v.SetBool(!v.Bool())
	case kind == reflect.String:
		v.SetString("x")
	case kind == reflect.Array:
		disturb(v.Index(0))
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		disturb(v.Index(0))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		disturb(v.Elem())
	case kind == reflect.Struct && v.Type() != tagsType:
		for i := range v.NumField() {
			disturb(v.Field(i))
		}
	case v.CanInt():
		v.SetInt(odd)
	case v.CanUint():
		v.SetUint(odd)
	case v.CanFloat():
		v.SetFloat(odd)
	}
}
