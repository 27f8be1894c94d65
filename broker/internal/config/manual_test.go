package config

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/promise"
)

func TestTheManualHasTheTables(t *testing.T) {
	page, err := os.ReadFile("../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range [][]row{generalTable, securityTable} {
		want := "\n| Setting | Default | Meaning |\n|---|---|---|\n"
		for _, row := range table {
			want += fmt.Sprintf("| `%s` | %s | %s |\n", row.name, cmp.Or(row.fallback, "unset"), row.doc)
		}
		if !strings.Contains(string(page), want+"\n") {
			t.Errorf("docs/configuration.md should have:\n%s", want)
		}
	}
	for _, name := range slices.AppendSeq(slices.Clone(pluginPrefixes), maps.Keys(plugins)) {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/configuration.md does not mention %s", name)
		}
	}
}

func TestSettingsKeepTheirNames(t *testing.T) {
	var names []string
	for _, row := range table {
		names = append(names, row.name)
	}
	promise.Keep(t, "testdata/promised-settings.txt", names)
}
