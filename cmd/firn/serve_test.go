package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// serve starts a broker on free ports, and points the shell at it.
func (s *shell) serve(options string) *job {
	s.t.Helper()
	j := s.pipe("", "serve --admin "+anyPort+" "+options)
	j.awaits(j.stdout, "Try: ")
	s.env = map[string]string{"FIRN_BROKERS": opening(j, "Kafka")}
	return j
}

func serveIn(dir string) string { return "--listen " + anyPort + " --data-dir " + dir }

func opening(j *job, label string) string {
	return regexp.MustCompile(label + ` +(\S+)`).FindStringSubmatch(j.stdout.String())[1]
}

func TestServeOpensWithWhatANewcomerNeeds(t *testing.T) {
	s, dir := newShell(t), t.TempDir()
	j := s.serve(serveIn(dir) + " --log-format json -c num.io.threads=8")
	out := j.stdout.String()
	if opening(j, "Bucket") != "file://"+dir+"/bucket" || !strings.Contains(out, "would lose everything") || !strings.Contains(out, "http://127.0.0.1:") {
		t.Errorf("opened with:\n%s", out)
	}
	try := regexp.MustCompile(`Try: echo (\w+) \| firn (.*) && firn (.*)`).FindStringSubmatch(out)
	fresh := newShell(t)
	fresh.pipe(try[1], try[2]).succeeds()
	fresh.prints(try[3], "hello\n")

	j.signals <- os.Interrupt
	if j.succeeds() != out || !strings.Contains(j.stderr.String(), "num.io.threads") {
		t.Errorf("stdout %q, stderr %q", j.stdout, j.stderr)
	}
	for line := range strings.Lines(j.stderr.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a log line is not JSON: %s", line)
		}
	}
}

func TestASignalUploadsEverythingAndReleasesTheBucket(t *testing.T) {
	s, bucket := newShell(t), " --bucket file://"+t.TempDir()
	j := s.serve(serveIn(t.TempDir()) + bucket + " --log-level error")
	s.pipe("kept\n", "produce t").succeeds()
	j.signals <- syscall.SIGTERM
	if j.succeeds(); j.stderr.String() != "" {
		t.Errorf("logged below the level: %s", j.stderr)
	}

	s.serve(serveIn(t.TempDir()) + bucket)
	s.prints("consume t", "kept\n")
}

func TestASecondSignalStopsAtOnceAndLosesNothing(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	backend := s3mem.New()
	if err := backend.CreateBucket("firn"); err != nil {
		t.Fatal(err)
	}
	var down atomic.Bool
	s3 := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		s3.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	s, options := newShell(t), serveIn(t.TempDir())+" --bucket s3://firn/p --s3-endpoint "+server.URL
	j := s.serve(options)
	j.awaits(j.stdout, "not uploaded yet: the last 15m ")
	s.pipe("kept\n", "produce t").succeeds()
	down.Store(true)
	j.signals <- syscall.SIGTERM
	j.awaits(j.stderr, "signal again")
	j.signals <- syscall.SIGTERM
	j.fails("stopped at once")

	down.Store(false)
	s.serve(options)
	s.prints("consume t", "kept\n")
}

func TestAReplacedBrokerExitsWithTheReason(t *testing.T) {
	s, bucket := newShell(t), " --bucket file://"+t.TempDir()
	first := s.serve(serveIn(t.TempDir()) + bucket)
	second := serveIn(t.TempDir()) + bucket
	s.fails("serve --admin "+anyPort+" "+second, "--take-over")
	s.serve(second + " --take-over")
	first.fails("another broker")
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	root := t.TempDir()
	file := filepath.Join(root, "server.properties")
	text := "listeners=PLAINTEXT://" + anyPort + "\nlog.dirs=" + root + "/file\nbroker.id=7\nnum.partitions=2\n"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	variables := map[string]string{"FIRN_CONFIG": file, "FIRN_DATA_DIR": root + "/variable", "FIRN_NODE_ID": "0", "FIRN_SET": "broker.rack=a b\nnum.partitions=3"}
	for _, c := range []struct {
		env                      map[string]string
		options, dir, partitions string
		leader                   string
	}{
		{nil, "--config " + file, "file", "2", "7"},
		{variables, "", "variable", "3", "0"},
		{variables, "-c num.partitions=4 -c log.dirs=" + root + "/set", "set", "4", "0"},
		{variables, "--node-id 9 -c log.dirs=" + root + "/set --data-dir " + root + "/flag", "flag", "3", "9"},
	} {
		s := &shell{t: t, env: c.env}
		if got := opening(s.serve(c.options), "Data"); got != filepath.Join(root, c.dir) {
			t.Errorf("%s: the data is in %s", c.options, got)
		}
		s.shows("topic create t", "with "+c.partitions+" partitions")
		s.shows("topic describe t", "END 0 "+c.leader+" ")
	}
}

func TestServeRefusesBadInputBeforeItTouchesTheDisk(t *testing.T) {
	s, dir := newShell(t), filepath.Join(t.TempDir(), "data")
	for options, want := range map[string]string{
		"-c num.partitons=1":                    "the nearest is num.partitions",
		"-c listeners=SSL://" + anyPort:         "needs a certificate",
		"-c superuser.password=hunter2":         "can read a command line",
		"--superuser-password-file pw":          "protects nothing without a SASL_SSL",
		"--config " + dir + ".properties":       "no such file",
		"--log-level loud":                      "debug, info, warn or error",
		"--log-format xml":                      "text or json",
		"--listen " + listen(t).Addr().String(): "already in use",
	} {
		s.fails("serve "+serveIn(dir)+" "+options, want)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("the data directory was made")
	}
}
