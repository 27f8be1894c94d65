package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

const diskSampling = 20 * time.Millisecond

// watchDisk samples the size of a running broker's data directory until the
// function that it returns is called for the greatest.
func watchDisk(t *testing.T, b *firnproc.Broker) (peak func() int64) {
	dir, err := filepath.EvalSymlinks(b.DataDir)
	must.Pass(t, err)
	pid, stop, result := b.Pid(), make(chan struct{}), make(chan int64)
	go func() {
		var most int64
		for tick := time.Tick(diskSampling); ; {
			select {
			case <-tick:
				most = max(most, diskUse(dir, pid))
			case <-stop:
				result <- most
				return
			}
		}
	}()
	peak = sync.OnceValue(func() int64 { close(stop); return <-result })
	t.Cleanup(func() { peak() })
	return peak
}

// diskUse returns the bytes that were all allocated at one moment. A walk takes
// time, and may count a file and then what was written in its room, so this
// counts only the files that a second walk still finds.
func diskUse(dir string, pid int) (bytes int64) {
	first, second := allocated(dir, pid), allocated(dir, pid)
	for inode, size := range first {
		bytes += min(size, second[inode])
	}
	return bytes
}

// allocated returns the size on disk of each inode in a directory. On Linux that
// includes the files that a process holds open with no name, as scratch files are.
func allocated(dir string, pid int) map[uint64]int64 {
	sizes := map[uint64]int64{}
	add := func(path string) {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil {
			sizes[stat.Ino] = stat.Blocks * 512
		}
	}
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { // files vanish under it
		add(path)
		return nil
	})
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, path := range descriptors {
		if target, err := os.Readlink(path); err == nil && strings.HasPrefix(target, dir) {
			add(path)
		}
	}
	return sizes
}
