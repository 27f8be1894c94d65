package deploy

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/certs"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

func systemdFile(t *testing.T, name string) string { return must.Read(t, root, "deploy/systemd", name) }

// assignments reads the NAME=VALUE lines of a unit or of its EnvironmentFile.
func assignments(text string) map[string]string {
	all := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^(\w+)=(.*)$`).FindAllStringSubmatch(text, -1) {
		all[match[1]] = match[2]
	}
	return all
}

// uncomment turns on the options whose names match a pattern, and drops all other comments.
func uncomment(text, names string) string {
	text = regexp.MustCompile(`(?m)^#((?:`+names+`)=)`).ReplaceAllString(text, "$1")
	return regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(text, "")
}

// install puts the example files on a machine, with those options on and the store's keys filled in.
func install(h *host, store *peers.S3Server, bucket, options string) {
	h.serve("minio.example", 9000, store.Endpoint)
	h.mounts["/etc/firn"] = h.t.TempDir()
	settings := strings.Replace(uncomment(systemdFile(h.t, "firn.properties"), options), "s3://my-bucket", bucket, 1)
	h.mounts["/var/lib/"+assignments(systemdFile(h.t, "firn.service"))["StateDirectory"]] = h.t.TempDir()
	h.write("/etc/firn/firn.properties", h.localize(settings))

	variables := uncomment(systemdFile(h.t, "firn.env"), options)
	for name, key := range assignments(strings.Join(store.Env(), "\n")) {
		variables = strings.Replace(variables, name+"=\n", name+"="+key+"\n", 1)
	}
	h.write("/etc/firn/firn.env", variables)
}

func startUnit(h *host) *process {
	unit := assignments(systemdFile(h.t, "firn.service"))
	h.env = assignments(must.Read(h.t, h.path(strings.TrimPrefix(unit["EnvironmentFile"], "-"))))
	broker := h.start(strings.Fields(unit["ExecStart"])...)
	broker.await(h.check([]string{binaryPath, "ready"}))
	return broker
}

func TestTheUnitRunsItsExampleFiles(t *testing.T) {
	t.Parallel()
	store := peers.MinIO(t)

	t.Run("as one broker on loopback", func(t *testing.T) {
		machine := newNetwork(t).add()
		install(machine, store, store.NewBucket(t), `s3\.endpoint|AWS_\w+`)
		broker := startUnit(machine)
		machine.do("hello\n", "firn produce greetings")
		expectIn(t, machine.do("", "firn status greetings"), "3 journal")
		if len(machine.open) > 0 {
			t.Errorf("the ports %v are open to the network", machine.open)
		}

		broker.kill()
		broker = startUnit(machine)
		machine.expectRecords("", "hello")
		broker.stop()
	})

	t.Run("with every option on", func(t *testing.T) {
		n, authority := newNetwork(t), certs.New(t)
		collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		t.Cleanup(collector.Close)
		n.serve("collector.example", 4318, collector.URL)
		n.serve("etcd-1.example", 2379, peers.Etcd(t, firnproc.ReserveAddr(t), firnproc.ReserveAddr(t)).Addr)
		machine, identity := n.add("firn-1.example"), authority.Issue("firn-1")
		install(machine, store, store.NewBucket(t), `[\w.]+`)
		machine.write("/etc/firn/tls.crt", must.Read(t, identity.CertFile))
		machine.write("/etc/firn/tls.key", must.Read(t, identity.KeyFile))
		machine.write("/etc/firn/admin.password", password+"\n")
		broker := startUnit(machine)

		client := n.add()
		client.env = map[string]string{"FIRN_BROKERS": "firn-1.example:9092", "FIRN_ADMIN": "firn-1.example:9192", "FIRN_TLS": "true"}
		client.mounts["/etc/ca"], client.env["FIRN_TLS_CA"] = filepath.Dir(authority.File), "/etc/ca/"+filepath.Base(authority.File)
		client.expectRefused("firn topic list", "--user")
		client.env["FIRN_USER"], client.env["FIRN_PASSWORD"] = "admin", password
		client.do("hello\n", "firn produce greetings")
		client.expectRecords("", "hello")
		expectIn(t, client.do("", "firn status"), machine.reach(9092)+" us-east-1a")
		broker.stop()
	})
}

func TestSystemdAcceptsTheUnitAndFindsItHardened(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has systemd")
	}
	analyze, text := peers.Tool(t, "systemd-analyze"), systemdFile(t, "firn.service")
	unit := filepath.Join(t.TempDir(), "firn.service")
	must.Pass(t, os.WriteFile(unit, []byte(strings.Replace(text, binaryPath, firnproc.Binary(t), 1)), 0o644))

	// A misspelt line is only a warning.
	if said, err := peers.Command(t, analyze, "verify", unit).CombinedOutput(); err != nil || strings.Contains(string(said), "firn.service") {
		t.Errorf("systemd-analyze verify: %v: %s", err, said)
	}
	_, err := output(peers.Command(t, analyze, "security", "--offline=true", "--threshold=13", unit)) // 1.3 of 10
	must.Pass(t, err)
	if limit, _ := time.ParseDuration(strings.TrimSuffix(assignments(text)["TimeoutStopSec"], "in")); limit < 5*time.Minute {
		t.Errorf("the last upload has %v", limit)
	}
}
