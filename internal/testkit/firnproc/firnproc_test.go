package firnproc

import (
	"errors"
	"strings"
	"syscall"
	"testing"
)

func TestABrokerRestartsOnItsPortsAndEndsWithItsTest(t *testing.T) {
	Binary(t)
	var pid int
	t.Run("left running", func(t *testing.T) {
		b := Start(t, Options{})
		b.Do("hello\n", "produce", "greetings")
		b.Kill()
		b.Start()
		if got := b.Do("", "consume", "greetings"); got != "hello\n" {
			t.Errorf("consumed %q", got)
		}
		if got := b.Metrics().Sum("firn_build_info"); got != 1 {
			t.Errorf("firn_build_info is %v", got)
		}
		pid = b.Pid()
	})
	if t.Failed() {
		return
	}
	if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("process %d outlived its test: %v", pid, err)
	}
}

func TestTheCallersVariablesDoNotReachFirn(t *testing.T) {
	t.Setenv("FIRN_BUCKET", "file:///elsewhere")
	t.Setenv("AWS_PROFILE", "elsewhere")
	if env := strings.Join(Environ(), " "); strings.Contains(env, "elsewhere") {
		t.Errorf("the environment is %s", env)
	}
}
