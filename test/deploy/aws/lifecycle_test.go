package aws

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

// A life is a broker that does all that Firn does with a bucket. Its steps
// return their failure, since a missing permission is meant to cause one.
type life struct {
	*firnproc.Broker
	t   *testing.T
	err error
}

// live returns the first step that failed, and why.
func live(t *testing.T, o firnproc.Options) (string, error) {
	o.Settings = append(o.Settings, "bucket.late.write.ms=50", "journal.interval.ms=1", "offsets.topic.num.partitions=1")
	l := &life{Broker: firnproc.New(t, o), t: t}
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"start", l.start},
		{"write", l.write},
		{"compact", l.compact},
		{"find", l.find},
		{"cold read", l.readCold},
		{"retention", l.expire},
		{"erase", l.erase},
		{"delete", l.deleteTopic},
		{"stop", l.stop},
		{"restore", l.restore},
	} {
		if step.run(); l.err != nil {
			return step.name, l.err
		}
	}
	return "", nil
}

// firn runs a command that must exit with the code, unless an earlier one has failed.
func (l *life) firn(code int, stdin, command string) string {
	if l.err != nil {
		return ""
	}
	r := l.Try(stdin, strings.Fields(command)...)
	if r.Code != code {
		l.err = fmt.Errorf("firn %s exited %d:\n%s%s", command, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

func (l *life) holds(topic, want string) {
	if got := l.firn(0, "", "consume -K : "+topic); l.err == nil && got != want {
		l.err = fmt.Errorf("%s holds %q, and not %q", topic, got, want)
	}
}

// start fails on the probe's warning too, which is all that a refused delete causes at first.
func (l *life) start() {
	l.Launch()
	firnproc.Eventually(l.t, func() error {
		if log := l.Log(); strings.Contains(log, "\nfirn: ") || strings.Contains(log, "erasures") {
			l.err = errors.New(log)
			return nil
		}
		_, err := l.Status()
		return err
	})
	if l.err == nil {
		l.AwaitReady()
	}
}

func (l *life) write() {
	l.firn(0, "", "topic create on-disk -r 1 -c cleanup.policy=compact -c local.retention.bytes=0")
	l.firn(0, "", "topic create journaled expiring doomed -r 3")
	l.firn(0, "ada:1\ngrace:2\nada:3\n", "produce on-disk -K :")
	for _, topic := range []string{"journaled", "expiring", "doomed"} {
		l.firn(0, "ada:1\ngrace:2\n", "produce -K : "+topic)
	}
}

func (l *life) compact() {
	for _, topic := range []string{"on-disk", "expiring", "doomed"} {
		l.firn(0, "", "compact "+topic)
	}
}

func (l *life) find() { l.firn(1, "", "find -t on-disk -t journaled -k ada") }

func (l *life) readCold() {
	l.Stop()
	must.Pass(l.t, os.RemoveAll(l.DataDir))
	l.Start()
	l.holds("on-disk", "grace:2\nada:3\n")
}

func (l *life) expire() {
	l.firn(0, "", "topic alter expiring -c retention.ms=1")
	l.firn(0, "", "compact expiring")
	l.holds("expiring", "")
	l.firn(0, "", "find -t expiring -k grace")
}

func (l *life) deleteTopic() {
	l.firn(0, "", "topic delete doomed")
	if l.err == nil {
		firnproc.Eventually(l.t, func() error {
			if r := l.Try("", "find", "--deleted", "-t", "doomed", "-k", "grace"); r.Code != 0 {
				return errors.New(r.Stdout + r.Stderr)
			}
			return nil
		})
	}
}

func (l *life) erase() {
	l.firn(0, "", "erase -t on-disk -t journaled -k ada --wait --max-wait 1m")
	l.firn(0, "", "find -t on-disk -t journaled -k ada --data-dir "+l.DataDir)
}

func (l *life) stop() {
	l.Stop()
	l.firn(0, "", "check")
	l.firn(0, "", "inspect on-disk 0")
}

// restore also recovers a journal, which is all that has the last record.
func (l *life) restore() {
	must.Pass(l.t, os.RemoveAll(l.DataDir))
	l.Start()
	l.firn(0, "alan:4\n", "produce journaled -K :")
	l.Kill()
	must.Pass(l.t, os.RemoveAll(l.DataDir))
	l.Flags = []string{"--take-over"}
	l.Start()
	l.holds("on-disk", "grace:2\nada:null\n")
	l.holds("journaled", "grace:2\nalan:4\n")
	l.Stop()
}
