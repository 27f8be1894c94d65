package main

import (
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/firnlog/firn/broker"
)

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, visit)
	}
}

func TestEveryHelpHasExamplesThatParse(t *testing.T) {
	s := newShell(t)
	eachCommand(newRootCommand(&process{}), func(cmd *cobra.Command) {
		help := s.run(strings.TrimPrefix(cmd.CommandPath(), "firn") + " --help")
		if cmd.Example == "" || !strings.Contains(help, cmd.Example) {
			t.Errorf("%s shows no example", cmd.CommandPath())
		}
		for example := range strings.Lines(cmd.Example) {
			_, line, _ := strings.Cut(example, " firn ")
			s.run(line + " --help")
		}
	})
}

func TestTheManualHasEveryCommandAndFlag(t *testing.T) {
	page, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	eachCommand(newRootCommand(&process{}), func(cmd *cobra.Command) {
		wanted := []string{cmd.CommandPath()}
		cmd.Flags().VisitAll(func(f *pflag.Flag) { wanted = append(wanted, "--"+f.Name) })
		for _, want := range wanted {
			if !strings.Contains(string(page), want) {
				t.Errorf("docs/commands.md lacks %s of %s", want, cmd.CommandPath())
			}
		}
	})
}

func TestAMistypedCommandLineGetsOneLine(t *testing.T) {
	s := newShell(t)
	for line, want := range map[string]string{
		"serv --listen x":              `the nearest is "serve"`,
		"topic craete t":               `the nearest is "create"`,
		"--verbose":                    "unknown flag: --verbose",
		"consume":                      "name a topic",
		"consume a b":                  `unexpected argument "b"`,
		"consume t --folow":            "see 'firn consume --help'",
		"consume t --offset soon":      "want beginning, end",
		"produce t -z brotli":          "none, gzip, snappy, lz4, zstd",
		"produce t --tombstones":       "a tombstone needs a key",
		"produce t -k a -K :":          "not both",
		"topic create t -c compact":    "want NAME=VALUE",
		"topic list --timeout 0":       "1s or more",
		"topic list -b 127.0.0.1:port": "--brokers",
		"compact t --admin 9192":       "want HOST:PORT",
		"inspect t":                    "--bucket",
	} {
		s.fails(line, want)
	}
	s.env["FIRN_TIMEOUT"] = "soon"
	s.fails("topic list", "FIRN_TIMEOUT")
}

func TestVersion(t *testing.T) {
	s := newShell(t)
	s.shows("version", "firn "+buildVersion()+" (format 1,")
	s.shows("--version", buildVersion())
}

func TestTheVersionNamesItsCommit(t *testing.T) {
	built := []debug.BuildSetting{{Key: "vcs.revision", Value: strings.Repeat("0123456789", 4)}, {Key: "vcs.modified", Value: "true"}}
	for n, want := range []string{"", ", commit 012345678901", ", commit 012345678901 with changes"} {
		if got := commitOf(built[:n]); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEachShellGetsItsCompletions(t *testing.T) {
	s := newShell(t)
	s.shows("completion bash", "complete -o default -F __start_firn firn")
	s.shows("completion zsh", "#compdef firn")
	s.shows("completion fish", "complete -c firn")
	s.shows("__complete topic cr", "create")
	s.fails("completion bsh", `unknown shell "bsh"`)
	s.fails("completion", "name a shell")
}

func TestAnUnreachableBrokerGetsOneLine(t *testing.T) {
	s := newShell(t)
	for _, line := range []string{"topic list", "topic create t", "topic describe t", "topic alter t -p 2", "topic delete t", "produce t", "consume t --follow"} {
		s.fails(line, "no broker answers at "+s.env["FIRN_BROKERS"]+" (connection refused)")
	}
	s.fails("compact t", "no admin API answers at "+s.env["FIRN_ADMIN"])

	silent := listen(t).Addr().String()
	s.fails("topic list --timeout 1s -b "+silent, "no broker answers at "+silent)
}

func TestOneLiveBrokerAmongTheSeedsIsEnough(t *testing.T) {
	s := withBroker(t, nil)
	s.prints("topic list -b "+closedPort(t)+","+s.broker.Addr(), "")
}

func TestAWrongAdvertisedAddressIsNamed(t *testing.T) {
	s, wrong := newShell(t), closedPort(t)
	s.startBroker(broker.Config{DataDir: t.TempDir(), Listen: anyPort, Advertise: wrong})
	s.fails("produce t", "tells clients to use "+wrong)
}

func TestAnUnknownFlagLeadsToTheRightOne(t *testing.T) {
	s := newShell(t)
	for line, want := range map[string]string{
		"serve --buckt x":                 "unknown flag: --buckt: the nearest is --bucket;",
		"serve --datadir=x":               "the nearest is --data-dir;",
		"serve --verbose":                 "unknown flag: --verbose; see",
		"serve --zookeeper x":             "Firn has no ZooKeeper; a cluster takes --etcd;",
		"topic list --zookeeper x":        "Firn has no ZooKeeper; name a broker with --brokers;",
		"topics --zookeeper x --list":     "Firn has no ZooKeeper;",
		"topic list --bootstrap-server x": "name a broker with --brokers;",
		"status --brokers x":              "name the broker's admin port with --admin;",
		"topics --list":                   "write 'firn topic list';",
		"consume --topic t":               "name the topic with no flag before it;",
		"consume t --from-beginning":      "that is the default;",
	} {
		s.fails(line, want)
	}
}

func TestHelpOnAnUnknownCommandFails(t *testing.T) {
	s := newShell(t)
	s.shows("help", "firn [command]")
	s.shows("help topic create", "firn topic create TOPIC")
	s.fails("help serv", `the nearest is "serve"`)
	s.fails("help topic craete", `the nearest is "create"`)
}

func TestTheWrongKindOfAddressIsNamed(t *testing.T) {
	s := withBroker(t, nil)
	s.fails("topic list --timeout 1s -b "+s.env["FIRN_ADMIN"], "its Kafka port, not its admin port")
	s.fails("status --admin "+s.broker.Addr(), "its admin port, not its Kafka port")
	s.fails("topic list -b PLAINTEXT://"+s.broker.Addr(), "want HOST:PORT, with no PLAINTEXT://")
}
