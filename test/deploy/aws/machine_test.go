package aws

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	password = `it's "$ecret"; \ok`
	// volumeBytes leaves room for the first copy of the superblock. The file is sparse.
	volumeBytes = 256 << 20
)

// A machine is a directory that the boot script takes for an instance. The volume
// is a file, which the real blkid and mkfs.ext4 work on. What needs root or AWS
// is testdata/stand-in.sh.
type machine struct {
	t    *testing.T
	root string
}

func newMachine(t *testing.T) *machine {
	if runtime.GOOS != "linux" || testing.Short() {
		t.Skip("the boot script needs the tools of Linux, which -short leaves out")
	}
	m := &machine{t, t.TempDir()}
	for _, dir := range []string{"stand-ins", "usr/bin", "etc/firn", "run", "dev/disk/by-id"} {
		must.Pass(t, os.MkdirAll(m.path(dir), 0o755))
	}
	for _, command := range []string{"aws", "chown", "id", "journalctl", "mount", "mountpoint", "resize2fs", "sleep", "systemctl", "useradd"} {
		must.Pass(t, os.Symlink(inRepo(t, "test/deploy/aws/testdata/stand-in.sh"), m.path("stand-ins/"+command)))
	}
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.root, name) }

func (m *machine) has(name string) bool {
	_, err := os.Stat(m.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// secret sets what Secrets Manager has.
func (m *machine) secret(arn, text string) {
	write(m.t, m.path("aws/"+strings.TrimPrefix(arn, secretARN)), text)
}

// attach returns the device of a new volume.
func (m *machine) attach(id string) string {
	device := m.path("dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + strings.ReplaceAll(id, "-", ""))
	write(m.t, device, strings.Repeat("noise ", 1<<12)) // an encrypted volume is not zeros
	must.Pass(m.t, os.Truncate(device, volumeBytes))
	return device
}

// run returns what a command printed.
func (m *machine) run(env []string, command ...string) (string, error) {
	path := "PATH=" + m.path("stand-ins") + ":" + os.Getenv("PATH") + ":/usr/sbin:/sbin"
	cmd := peers.Command(m.t, "env", command...) // which looks in that PATH
	cmd.Env = append([]string{path, "DESTDIR=" + m.root}, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (m *machine) do(env []string, command ...string) string {
	m.t.Helper()
	out, err := m.run(env, command...)
	if err != nil {
		m.t.Fatalf("%v: %v\n%s", command, err, out)
	}
	return out
}

// calls returns the lines of the stand-ins that were called.
func (m *machine) calls() string { return must.Read(m.t, m.path("calls")) }

func checksum(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
