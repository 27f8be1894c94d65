package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func sample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// saveSettings writes server.properties in a new working directory, where the
// samples' log.dirs lead.
func saveSettings(t *testing.T, text string) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("server.properties", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// settingsInForce asks the broker, and leaves out what differs with every start.
func (s *shell) settingsInForce(node int32) map[string]string {
	s.t.Helper()
	cl, err := kgo.NewClient(kgo.SeedBrokers(s.env["FIRN_BROKERS"]))
	if err != nil {
		s.t.Fatal(err)
	}
	defer cl.Close()
	described, err := kadm.NewClient(cl).DescribeBrokerConfigs(s.t.Context(), node)
	if err != nil || described[0].Err != nil {
		s.t.Fatal(described, err)
	}
	settings := map[string]string{}
	for _, c := range described[0].Configs {
		settings[c.Key] = c.MaybeValue()
	}
	settings["log.dirs"] = filepath.Base(settings["log.dirs"])
	for _, name := range []string{"listeners", "advertised.listeners", "admin.address", "bucket"} {
		delete(settings, name)
	}
	return settings
}

func expectSettings(t *testing.T, got map[string]string, want ...string) {
	t.Helper()
	for _, pair := range want {
		if name, value, _ := strings.Cut(pair, "="); got[name] != value {
			t.Errorf("%s is %q, want %q", name, got[name], value)
		}
	}
}

func TestKafkasOwnSettingsFilesStartFirnWithOneWarning(t *testing.T) {
	for _, c := range []struct {
		file, dir, ignored string
		node               int32
	}{
		{"server.properties", "kraft-combined-logs", "process.roles", 1},
		{"zookeeper-era.properties", "kafka-logs", "zookeeper.connect", 0},
	} {
		t.Run(c.file, func(t *testing.T) {
			saveSettings(t, sample(t, c.file))
			s := newShell(t)
			j := s.serve("--config server.properties --log-level warn")
			if log := j.stderr.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, c.ignored) || strings.Contains(log, "log.retention.hours") {
				t.Errorf("logged %s", log)
			}
			expectSettings(t, s.settingsInForce(c.node), "log.dirs="+c.dir, fmt.Sprint("node.id=", c.node))
			s.pipe("hello\n", "produce t").succeeds()
			s.shows("topic describe t", "retention.ms 604800000 broker")
		})
	}
}

func TestASettingsFileStartsTheSameBrokerHoweverItIsSpelt(t *testing.T) {
	// With a setting on the first line, which is the one that a BOM would spoil.
	clean := "broker.rack=east\n" + sample(t, "server.properties")
	inForce := func(t *testing.T, text string) map[string]string {
		saveSettings(t, text)
		s := newShell(t)
		s.serve("--config server.properties")
		return s.settingsInForce(1)
	}
	want := inForce(t, clean)
	expectSettings(t, want, "broker.rack=east", "log.segment.bytes=1073741824", "controller.listener.names=CONTROLLER")

	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"a BOM":            "\ufeff" + clean,
		"spaces":           strings.NewReplacer("=", " = ", "\n", " \t\n  ", ",", ", ").Replace(clean),
		"colons":           strings.ReplaceAll(clean, "=", ":"),
		"no separator":     strings.ReplaceAll(clean, "=", " "),
		"continuations":    strings.NewReplacer(",", ",\\\n    ", "segment.bytes=", "segment.bytes=\\\n").Replace(clean),
		"Java's escapes":   strings.ReplaceAll(clean, ":", `\:`),
		"all from Notepad": "\ufeff" + strings.NewReplacer("=", " : ", ",", ", \\ \r\n\t", "\n", "\r\n").Replace(clean),
	} {
		t.Run(name, func(t *testing.T) {
			if got := inForce(t, text); !maps.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestFlagsAndVariablesOverrideSingleLinesOfKafkasFile(t *testing.T) {
	saveSettings(t, sample(t, "server.properties"))
	s := &shell{t: t, env: map[string]string{"FIRN_CONFIG": "server.properties", "FIRN_SET": "num.partitions=2 log.retention.hours=1"}}
	s.serve("-c num.partitions=3")
	expectSettings(t, s.settingsInForce(1), "num.partitions=3", "log.retention.hours=1", "log.segment.bytes=1073741824")
}

func TestAMisspeltOrSecureLineInKafkasFileStopsTheStart(t *testing.T) {
	clean := sample(t, "server.properties")
	for line, want := range map[string]string{
		"log.retention.huors=1":                              "the nearest is log.retention.hours",
		"num.partitions=many":                                `num.partitions="many"`,
		"authorizer.class.name=com.example.RangerAuthorizer": "runs no Java",
		"listener.security.protocol.map=PLAINTEXT:SASL_SSL":  "needs a certificate",
	} {
		saveSettings(t, clean+line)
		newShell(t).fails("serve --config server.properties", want)
	}
}
