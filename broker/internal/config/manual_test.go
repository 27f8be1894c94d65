package config

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestTheManualHasTheTables(t *testing.T) {
	page, err := os.ReadFile("../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	want := "\n| Setting | Default | Meaning |\n|---|---|---|\n"
	for _, row := range table {
		want += fmt.Sprintf("| `%s` | %s | %s |\n", row.name, cmp.Or(row.fallback, "unset"), row.doc)
	}
	if !strings.Contains(string(page), want+"\n") {
		t.Errorf("docs/configuration.md should have:\n%s", want)
	}
	names := append([]string{}, pluginPrefixes...)
	for _, g := range guards {
		names = append(names, g.name)
	}
	for _, name := range names {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/configuration.md does not mention %s", name)
		}
	}
}
