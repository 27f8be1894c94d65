package planted

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/test/chaos/internal/history"
)

var (
	plant  = flag.String("plant", "", "plant the bugs whose names match this regular expression")
	rounds = flag.Int("rounds", 8, "how many rounds a bug may survive")
)

const root = "../../.."

// A bug is some edits, and the test that must notice them.
type bug struct {
	name  string
	edits []edit
	hunt  func(t *testing.T, overlay string)
}

type edit struct{ file, sound, faulty string }

func TestEachBugFitsTheCode(t *testing.T) {
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) { b.overlay(t) })
	}
}

func TestEachBugIsCaught(t *testing.T) {
	if *plant == "" {
		t.Skip("give -plant a regular expression")
	}
	for _, b := range bugs {
		if chosen, err := regexp.MatchString(*plant, b.name); err != nil {
			t.Fatal(err)
		} else if chosen {
			t.Run(b.name, func(t *testing.T) {
				t.Parallel()
				b.hunt(t, b.overlay(t))
			})
		}
	}
}

// overlay returns the file for go's -overlay flag.
func (b bug) overlay(t *testing.T) string {
	dir, replaced := t.TempDir(), map[string]string{}
	for i, e := range b.edits {
		original, err := filepath.Abs(filepath.Join(root, e.file))
		must.Pass(t, err)
		if replaced[original] != "" {
			t.Fatalf("%s is edited twice", e.file)
		}
		source, err := os.ReadFile(original)
		must.Pass(t, err)
		if n := strings.Count(string(source), e.sound); n != 1 {
			t.Fatalf("%s has %q %d times; plant the bug where that code has gone", e.file, e.sound, n)
		}
		replaced[original] = filepath.Join(dir, fmt.Sprint(i, ".go"))
		must.Pass(t, os.WriteFile(replaced[original], []byte(strings.Replace(string(source), e.sound, e.faulty, 1)), 0o600))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replaced})
	must.Pass(t, err)
	must.Pass(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))
	return filepath.Join(dir, "overlay.json")
}

func goCommand(t *testing.T, args ...string) *exec.Cmd {
	cmd := peers.Command(t, "go", args...)
	cmd.Dir = root
	return cmd
}

// processes deals some faults to real brokers until the checker reports one of some
// anomalies. Any other way in which a round fails does not count.
func processes(brokers int, faults string, kinds ...history.Kind) func(*testing.T, string) {
	return processesThatLog("", brokers, faults, kinds...)
}

// processesThatLog is for an anomaly that has many causes. A broker must have named this one.
func processesThatLog(cause string, brokers int, faults string, kinds ...history.Kind) func(*testing.T, string) {
	return func(t *testing.T, overlay string) {
		binary := filepath.Join(t.TempDir(), "firn")
		if out, err := goCommand(t, "build", "-overlay", overlay, "-buildvcs=false", "-tags", "grpcnotrace", "-o", binary, "./cmd/firn").CombinedOutput(); err != nil {
			t.Fatalf("%v:\n%s", err, out)
		}
		for round := range *rounds {
			seed := 2*round + 1 + brokers/3
			cmd := goCommand(t, "test", "./test/chaos", "-count", "1", "-run", "TestNoFaultBreaksAPromise", "-patience", "25s", "-seeds", "1", "-first", fmt.Sprint(seed), "-only", faults)
			cmd.Env = append(os.Environ(), "FIRN_TEST_BINARY="+binary)
			out, _ := cmd.CombinedOutput()
			for _, kind := range kinds {
				if anomaly := regexp.MustCompile("anomaly: " + string(kind) + ": .*").Find(out); anomaly != nil && strings.Contains(string(out), cause) {
					t.Logf("round %d, %s", round+1, anomaly)
					return
				}
			}
			t.Logf("round %d: %.600s", round+1, out)
		}
		t.Errorf("%d rounds found none of %q", *rounds, kinds)
	}
}

// simulation is for what a killed process cannot show, or shows too seldom.
func simulation(t *testing.T, overlay string) {
	out, err := goCommand(t, "test", "-overlay", overlay, "./test/model", "-count", "1", "-failfast").CombinedOutput()
	objection := regexp.MustCompile(`seed \d+: .*`).Find(out)
	if err == nil || objection == nil {
		t.Fatalf("the simulation has no objection:\n%.1000s", out)
	}
	t.Logf("%s", objection)
}

// scenario is for a bug that needs two faults within moments, which chance seldom deals.
func scenario(pkg, test string) func(*testing.T, string) {
	return func(t *testing.T, overlay string) {
		out, _ := goCommand(t, "test", "-overlay", overlay, "./"+pkg, "-count", "1", "-run", "^"+test+"$").CombinedOutput()
		if !strings.Contains(string(out), "--- FAIL: "+test) {
			t.Fatalf("%s has not failed:\n%.1000s", test, out)
		}
		t.Logf("%.300s", out)
	}
}
