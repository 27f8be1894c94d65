package bench

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/test/bench/internal/load"
)

// compile returns the class path of a file in java/, with the jars that it uses.
func compile(b *testing.B, class, jars string) []string {
	dir := b.TempDir()
	if out, err := peers.Javac(b, "-cp", jars, "-d", dir, filepath.Join("java", class+".java")).CombinedOutput(); err != nil {
		b.Fatalf("compile %s: %v\n%s", class, err, out)
	}
	return []string{dir, jars}
}

// producerPerformance is Kafka's own load generator, with the Java client at its defaults.
type producerPerformance struct {
	process process
	dir     string
	in      io.Writer
	out     *bufio.Scanner
}

func startProducerPerformance(b *testing.B) *producerPerformance {
	cmd := peers.Java(b, compile(b, "Performance", peers.Jars(b, "kafka")), "Performance")
	in, err := cmd.StdinPipe()
	must.Pass(b, err)
	out, err := cmd.StdoutPipe()
	must.Pass(b, err)
	cmd.Stderr = os.Stderr
	must.Pass(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() }) // it is killed
	return &producerPerformance{process(cmd.Process.Pid), b.TempDir(), in, bufio.NewScanner(out)}
}

// send returns the time that the tool reports.
func (p *producerPerformance) send(_ context.Context, j load.Job) (time.Duration, error) {
	payloads, err := p.payloadFile(j.RecordBytes)
	if err != nil {
		return 0, err
	}
	args := []string{
		"--bootstrap-server", j.Addr, "--topic", j.Name, "--num-records", strconv.Itoa(j.Records), "--throughput", "-1",
		"--payload-file", payloads, "--command-property", "client.id=bench",
	}
	if j.Zstd {
		args = append(args, "compression.type=zstd")
	}
	if j.LeaderAck {
		args = append(args, "acks=1")
	}
	if _, err := fmt.Fprintln(p.in, strings.Join(args, "\t")); err != nil {
		return 0, err
	}
	var summary string
	for p.out.Scan() && p.out.Text() != "finished" {
		summary = p.out.Text()
	}
	var sent int
	var perSecond float64
	if _, err := fmt.Sscanf(summary, "%d records sent, %f records/sec", &sent, &perSecond); err != nil || sent != j.Records {
		return 0, fmt.Errorf("ProducerPerformance was to send %d records, and ended with %q", j.Records, summary)
	}
	return time.Duration(float64(sent) / perSecond * float64(time.Second)), nil
}

// payloadFile has the values that the other clients send, one on each line.
func (p *producerPerformance) payloadFile(recordBytes int) (string, error) {
	values := make([][]byte, load.CorpusBytes/recordBytes)
	for i := range values {
		values[i] = load.Value(i, recordBytes)
	}
	path := filepath.Join(p.dir, "payloads")
	return path, os.WriteFile(path, bytes.Join(values, []byte("\n")), 0o600)
}
