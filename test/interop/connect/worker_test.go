package connect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/test/interop/internal/stage"
)

// linesPerRun is what the source is given for each run of the worker.
const linesPerRun = 5000

// A source that lost its position would write lines twice, and so would a sink
// that lost its group's offsets. The second worker is not told of either.
func TestConnectorsResumeAfterTheWorkerAndTheBrokerRestart(t *testing.T) {
	peers.Jars(t, "connect") // skips before anything is started
	firn := stage.StartFirn(t)
	firn.CreateTopic("lines", 1)
	p := &pipeline{t: t, firn: firn, in: filepath.Join(t.TempDir(), "in"), out: filepath.Join(t.TempDir(), "out")}
	p.feed()

	w := startWorker(t, firn)
	w.create("source", map[string]string{"connector.class": "FileStreamSource", "file": p.in, "topic": "lines", "batch.size": "100", "exactly.once.support": "required"})
	w.create("sink", map[string]string{"connector.class": "FileStreamSink", "file": p.out, "topics": "lines"})
	p.awaitCopy(w)
	expectNoComplaint(t, w.Program)
	w.Stop()

	state := []string{"connect-configs", "connect-offsets", "connect-status", "__consumer_offsets", "__transaction_state"}
	for _, topic := range state {
		firn.Do("", "compact", topic)
	}
	if positions := firn.ReadCommitted("connect-offsets"); len(positions) != 1 {
		t.Fatalf("compaction left %d positions of the one source", len(positions))
	}
	firn.RestartOnEmptyDisk()
	for _, topic := range state {
		firn.ExpectOnlyInBucket(topic)
	}

	p.feed()
	w = startWorker(t, firn)
	p.awaitCopy(w)
	expectNoComplaint(t, w.Program)
	w.Stop()
}

// A pipeline copies one file to another, through a topic.
type pipeline struct {
	t       *testing.T
	firn    *stage.Firn
	in, out string
	lines   []string
}

func (p *pipeline) feed() {
	for range linesPerRun {
		p.lines = append(p.lines, fmt.Sprint("line ", len(p.lines)))
	}
	must.Pass(p.t, os.WriteFile(p.in, []byte(strings.Join(p.lines, "\n")+"\n"), 0o600))
}

// awaitCopy requires each line once, in order, in the topic and the sink's file.
func (p *pipeline) awaitCopy(w *worker) {
	p.t.Helper()
	var copied []string
	w.Await(func() error {
		text, err := os.ReadFile(p.out)
		if !errors.Is(err, fs.ErrNotExist) {
			must.Pass(p.t, err)
		}
		copied = strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
		if copied[len(copied)-1] != p.lines[len(p.lines)-1] {
			return fmt.Errorf("the sink has %d lines of %d", len(copied), len(p.lines))
		}
		return nil
	})
	var stored []string
	for _, r := range p.firn.ReadCommitted("lines") {
		stored = append(stored, string(r.Value))
	}
	if !slices.Equal(stored, p.lines) || !slices.Equal(copied, p.lines) {
		p.t.Fatalf("of %d lines, the topic has %d and the sink %d, or they are out of order", len(p.lines), len(stored), len(copied))
	}
}

// A worker is a run of connect-distributed.
type worker struct {
	*stage.Program
	t    *testing.T
	addr string
}

func startWorker(t *testing.T, firn *stage.Firn) *worker {
	t.Helper()
	addr := firnproc.ReserveAddr(t)
	properties := fromManual(t, "connect-distributed.properties",
		"bootstrap.servers="+firn.Addr, "listeners=http://"+addr,
		"plugin.discovery=service_load",                                       // in place of a scan of every jar
		"session.timeout.ms=60000", "task.shutdown.graceful.timeout.ms=60000", // for a loaded machine
	)
	w := &worker{stage.Run(t, "the worker", peers.Java(t, []string{peers.Jars(t, "connect")}, "org.apache.kafka.connect.cli.ConnectDistributed", properties)), t, addr}
	w.Await(func() error { return w.call(http.MethodGet, "/health", nil) })
	return w
}

// create repeats itself, since a worker refuses changes during a rebalance.
func (w *worker) create(connector string, config map[string]string) {
	w.t.Helper()
	body, err := json.Marshal(config)
	must.Pass(w.t, err)
	w.Await(func() error { return w.call(http.MethodPut, "/connectors/"+connector+"/config", body) })
}

// rest goes through no proxy.
var rest = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (w *worker) call(method, path string, body []byte) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), firnproc.Patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+w.addr+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := rest.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s answers %s: %s", method, path, resp.Status, answer)
	}
	return err
}
