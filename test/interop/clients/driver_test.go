package clients

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

// maxLogLines is how much of a driver's log a failed test prints.
const maxLogLines = 30

// A message is a record as a driver prints it.
type message struct {
	partition  int32
	offset     int64
	key, value string
}

func (m message) String() string {
	return fmt.Sprintf("%d@%d %s=%.20s", m.partition, m.offset, m.key, m.value)
}

// A driver is one run of a client's driver.
type driver struct {
	p              *player
	id             string // its client id
	cmd            *exec.Cmd
	stdout, stderr lines
	exited         chan struct{}
}

// start runs a command on the player's topic. The role tells its drivers apart.
func (p *player) start(role, stdin, command string, args ...string) *driver {
	p.t.Helper()
	d := &driver{p: p, id: p.name + "." + role, exited: make(chan struct{})}
	d.cmd = p.command(p.t, append([]string{p.addr, d.id, command, p.topic()}, args...)...)
	d.cmd.Stdin, d.cmd.Stdout, d.cmd.Stderr = strings.NewReader(stdin), &d.stdout, &d.stderr
	must.Pass(p.t, d.cmd.Start())
	go func() {
		defer close(d.exited)
		_ = d.cmd.Wait() // the status is in ProcessState
	}()
	p.t.Cleanup(func() {
		<-d.exited
		if log := d.stderr.all(); p.t.Failed() && len(log) > 0 {
			p.t.Logf("the log of %s:\n%s", d.id, strings.Join(log[max(len(log)-maxLogLines, 0):], "\n"))
		}
	})
	return d
}

func (d *driver) running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return true
	}
}

// wait requires the driver to exit 0.
func (d *driver) wait() {
	d.p.t.Helper()
	firnproc.Eventually(d.p.t, func() error {
		if d.running() {
			return errors.New(d.id + " has not exited")
		}
		return nil
	})
	if !d.cmd.ProcessState.Success() {
		d.p.t.Fatalf("%s: %v", d.id, d.cmd.ProcessState)
	}
}

// stop has the driver close its client.
func (d *driver) stop() {
	d.p.t.Helper()
	must.Pass(d.p.t, d.cmd.Process.Signal(syscall.SIGTERM))
	d.wait()
}

// messages returns the records that the driver has printed so far.
func (d *driver) messages() (printed []message) {
	d.p.t.Helper()
	for _, line := range d.stdout.all() {
		if strings.HasPrefix(line, "end ") {
			continue
		}
		var m message
		fields := strings.SplitN(line, " ", 5)
		if len(fields) != 5 || fields[0] != "record" {
			d.p.t.Fatalf("%s printed %.200q", d.id, line)
		}
		_, err := fmt.Sscan(fields[1]+" "+fields[2], &m.partition, &m.offset)
		must.Pass(d.p.t, err)
		m.key, m.value = fields[3], fields[4]
		printed = append(printed, m)
	}
	return printed
}

// await waits until check returns nil. None of the drivers may exit meanwhile.
func (p *player) await(drivers []*driver, check func() error) {
	p.t.Helper()
	firnproc.Eventually(p.t, func() error {
		for _, d := range drivers {
			if !d.running() {
				p.t.Fatalf("%s has quit: %v", d.id, d.cmd.ProcessState)
			}
		}
		return check()
	})
}

// lines can be read while a process writes them.
type lines struct {
	mu      sync.Mutex
	whole   []string
	partial []byte
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, p...)
	for {
		line, rest, ok := bytes.Cut(l.partial, []byte("\n"))
		if !ok {
			return len(p), nil
		}
		l.whole, l.partial = append(l.whole, string(line)), rest
	}
}

func (l *lines) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.whole)
}

// difference says where got first departs from want, or returns nil.
func difference(got, want []message) error {
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("record %d is %v, want %v", i, got[i], want[i])
		}
	}
	switch {
	case len(got) < len(want):
		return fmt.Errorf("there are %d records of %d; the next is %v", len(got), len(want), want[len(got)])
	case len(got) > len(want):
		return fmt.Errorf("there are %d records too many, from %v", len(got)-len(want), got[len(want)])
	}
	return nil
}
