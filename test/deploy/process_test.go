package deploy

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	root = "../.."
	// binaryPath is where the image has the binary, and where the unit wants it.
	binaryPath = "/usr/bin/firn"
)

func expectIn(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

// watch tells go test's cache of the files that only another program reads.
func watch(t *testing.T, dir string) {
	t.Helper()
	must.Pass(t, filepath.Walk(dir, func(_ string, _ os.FileInfo, err error) error { return err }))
}

// output runs a command to its end. Its error has what went to stderr.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s%s", filepath.Base(cmd.Path), err, stdout, &stderr)
	}
	return string(stdout), err
}

func program(t *testing.T, name string) string {
	t.Helper()
	switch name {
	case binaryPath, "firn":
		return firnproc.Binary(t)
	case "etcdctl": // which comes with etcd
		etcd, err := filepath.EvalSymlinks(peers.Tool(t, "etcd"))
		must.Pass(t, err)
		return filepath.Join(filepath.Dir(etcd), name)
	}
	return peers.Tool(t, name)
}

// command has the host's variables, and none of the test's.
func (h *host) command(words ...string) *exec.Cmd {
	h.t.Helper()
	cmd := peers.Command(h.t, program(h.t, words[0]))
	for _, word := range words[1:] {
		cmd.Args = append(cmd.Args, h.localize(word))
	}
	cmd.Dir = h.t.TempDir()
	cmd.Env = firnproc.Environ("HOME=" + cmd.Dir)
	if len(words) > 1 && words[1] != "serve" { // the default addresses of Firn's clients are mapped too
		cmd.Env = append(cmd.Env, "FIRN_BROKERS="+h.addr(9092), "FIRN_ADMIN="+h.addr(9192))
	}
	for name, value := range h.env {
		cmd.Env = append(cmd.Env, name+"="+h.localize(value))
	}
	return cmd
}

// try runs a command line on the host, as docker exec and kubectl exec do.
func (h *host) try(stdin, line string) (string, error) {
	h.t.Helper()
	cmd := h.command(strings.Fields(line)...)
	cmd.Stdin = strings.NewReader(stdin)
	return output(cmd)
}

func (h *host) do(stdin, line string) string {
	h.t.Helper()
	stdout, err := h.try(stdin, line)
	must.Pass(h.t, err)
	return stdout
}

func (h *host) expectRefused(line, reason string) {
	h.t.Helper()
	_, err := h.try("", line)
	expectIn(h.t, fmt.Sprint(err), reason)
}

// expectRecords reads the topic greetings.
func (h *host) expectRecords(flags string, want ...string) {
	h.t.Helper()
	if got := strings.Fields(h.do("", "firn consume greetings "+flags)); fmt.Sprint(got) != fmt.Sprint(want) {
		h.t.Errorf("the topic has %q; want %q", got, want)
	}
}

// A process is a host's server.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

func (h *host) start(words ...string) *process {
	h.t.Helper()
	cmd := h.command(words...)
	log, err := os.Create(filepath.Join(h.t.TempDir(), "log"))
	must.Pass(h.t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	must.Pass(h.t, cmd.Start())
	p := &process{h.t, cmd, log.Name(), make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the status is in ProcessState
	}()
	h.t.Cleanup(func() {
		if <-p.exited; h.t.Failed() {
			h.t.Logf("%s printed:\n%s", words, p.log())
		}
	})
	return p
}

func (p *process) log() string { return must.Read(p.t, p.logFile) }

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// await returns once a check of the running process passes.
func (p *process) await(check func() error) {
	p.t.Helper()
	firnproc.Eventually(p.t, func() error {
		if !p.running() {
			p.t.Fatalf("%s has ended: %v", p.cmd.Args, p.cmd.ProcessState)
		}
		return check()
	})
}

func (p *process) expectExit(code int) {
	p.t.Helper()
	firnproc.Eventually(p.t, func() error {
		if p.running() {
			return fmt.Errorf("%s is running", p.cmd.Args)
		}
		return nil
	})
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%s exited %d; want %d", p.cmd.Args, got, code)
	}
}

func (p *process) stop() {
	p.t.Helper()
	must.Pass(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.expectExit(0)
}

func (p *process) kill() {
	p.t.Helper()
	must.Pass(p.t, p.cmd.Process.Kill())
	p.expectExit(-1)
}

// A request is a GET, whose answer must be 200.
type request struct {
	url, host      string
	tls            *tls.Config
	user, password string
}

func (r request) send(t *testing.T) (string, error) {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, r.url, nil)
	must.Pass(t, err)
	if req.Host = cmp.Or(r.host, req.Host); r.user != "" {
		req.SetBasicAuth(r.user, r.password)
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: r.tls, DisableKeepAlives: true}, Timeout: firnproc.Patience}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s: %s", r.url, resp.Status, body)
	}
	return string(body), err
}
