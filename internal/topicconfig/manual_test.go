package topicconfig

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/promise"
)

func TestTheManualHasTheTable(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	const heading = "\n| Config | Default | Broker setting | %s |\n|---|---|---|---|\n"
	tables := map[bool]string{true: fmt.Sprintf(heading, "Meaning"), false: fmt.Sprintf(heading, "Why")}
	for _, row := range table {
		var synonyms []string
		for _, s := range row.broker {
			synonyms = append(synonyms, "`"+s.name+"`")
		}
		fallback := cmp.Or(strings.Replace(row.fallback, maxLong, "2^63-1", 1), "unset")
		tables[row.set != nil] += fmt.Sprintf("| `%s` | %s | %s | %s |\n", row.name, fallback, strings.Join(synonyms, ", "), row.doc)
	}
	for _, want := range tables {
		if !strings.Contains(string(page)+"\n", want+"\n") {
			t.Errorf("docs/configuration.md should have:\n%s", want)
		}
	}
}

func TestConfigsKeepTheirNames(t *testing.T) {
	var names []string
	for _, row := range table {
		names = append(names, row.name)
		for _, synonym := range row.broker {
			names = append(names, synonym.name)
		}
	}
	promise.Keep(t, "testdata/promised-configs.txt", names)
}
