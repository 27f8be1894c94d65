// Package promise holds the code to the names that programs, peers and stored data rely on.
package promise

import (
	"encoding"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
)

var add = flag.Bool("promise", false, "add new names to the lists of those that must stay")

// Keep compares today's names with the lines of a file. With -promise it adds the new
// ones. It never takes one away.
func Keep(t testing.TB, file string, today []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if !*add || !os.IsNotExist(err) {
		must.Pass(t, err)
	}
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, name := range promised {
		if !slices.Contains(today, name) {
			t.Errorf("%s promises %q, which is gone", file, name)
		}
	}
	if *add {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, today))))
		must.Pass(t, os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o644))
		return
	}
	for _, name := range today {
		if !slices.Contains(promised, name) {
			t.Errorf("%s lacks %q; if that is to stay for good, add it with -promise", file, name)
		}
	}
}

// Fields returns the path and kind of each value in a T's JSON, such as "name.topics[].id string".
func Fields[T any](name string) []string { return FieldsOf(name, reflect.TypeFor[T]()) }

// FieldsOf is Fields for a type that is known only at run time. The type must not contain itself.
func FieldsOf(path string, t reflect.Type) []string {
	switch kind := t.Kind(); {
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()), kind == reflect.String:
		return []string{path + " string"}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return []string{path + " bytes"}
	case kind == reflect.Pointer:
		return FieldsOf(path, t.Elem())
	case kind == reflect.Slice, kind == reflect.Array:
		return FieldsOf(path+"[]", t.Elem())
	case kind == reflect.Map:
		return FieldsOf(path+"{}", t.Elem())
	case kind == reflect.Struct:
		return fieldsOfStruct(path, t)
	case kind == reflect.Bool:
		return []string{path + " bool"}
	case kind == reflect.Interface:
		return []string{path + " any"}
	}
	return []string{path + " number"}
}

func fieldsOfStruct(path string, t reflect.Type) (fields []string) {
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "-", !f.IsExported() && !f.Anonymous:
		case name != "":
			fields = append(fields, FieldsOf(path+"."+name, f.Type)...)
		case f.Anonymous:
			fields = append(fields, FieldsOf(path, f.Type)...)
		default:
			fields = append(fields, FieldsOf(path+"."+f.Name, f.Type)...)
		}
	}
	return fields
}
