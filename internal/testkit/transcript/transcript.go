// Package transcript tests a state machine against files of commands, each
// followed by all that must come of it.
package transcript

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the transcripts with what the machine does")

// A Scenario starts a new machine, and returns what runs one command on it.
type Scenario func(*testing.T) (run func(command string) (results []string))

// Run plays the files in testdata. A line that starts with "##" begins a
// scenario, one with ">" is a command, and the indented ones are its results.
func Run(t *testing.T, begin Scenario) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, begin, string(want))
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
				return
			}
			gotLines, wantLines := strings.Split(got+"(the end)", "\n"), strings.Split(string(want)+"(the end)", "\n")
			for i, line := range gotLines {
				if line != wantLines[i] {
					t.Fatalf("%s:%d:\ngot  %s\nwant %s", path, i+1, line, wantLines[i])
				}
			}
		})
	}
}

func play(t *testing.T, begin Scenario, transcript string) string {
	run := begin(t)
	var out strings.Builder
	for line := range strings.Lines(transcript) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		if strings.HasPrefix(line, "## ") {
			run = begin(t)
		} else if command, ok := strings.CutPrefix(line, "> "); ok {
			for _, result := range run(command) {
				out.WriteString("    " + result + "\n")
			}
		}
	}
	return out.String()
}
