package connect

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/test/interop/internal/stage"
)

const manual = "../../../docs/migration.md"

// fromManual saves the properties file that the manual shows under a name, and
// returns its path. Each override is NAME=VALUE, and wins by coming later.
func fromManual(t *testing.T, name string, overrides ...string) string {
	t.Helper()
	page, err := os.ReadFile(manual)
	must.Pass(t, err)
	_, rest, found := strings.Cut(string(page), "```properties\n# "+name+"\n")
	if !found {
		t.Fatalf("%s shows no %s", manual, name)
	}
	shown, _, _ := strings.Cut(rest, "```")
	path := filepath.Join(t.TempDir(), name)
	must.Pass(t, os.WriteFile(path, []byte(shown+strings.Join(overrides, "\n")), 0o600))
	return path
}

// expectNoComplaint requires that a program logged no error, and no warning that
// has one of the phrases. Connect carries on after most of what goes wrong.
func expectNoComplaint(t *testing.T, p *stage.Program, phrases ...string) {
	t.Helper()
	for _, line := range p.Log() {
		if slices.ContainsFunc(append(phrases, "] ERROR "), func(phrase string) bool { return strings.Contains(line, phrase) }) {
			t.Errorf("it logged: %s", line)
		}
	}
}
