// Package must ends a test at a step that fails.
package must

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// Pass ends the test if any of the errors is not nil.
func Pass(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Read returns the text of the file whose path has these parts.
func Read(t testing.TB, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	Pass(t, err)
	return string(text)
}
