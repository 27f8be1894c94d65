package peers

import (
	"os"
	"syscall"
	"testing"
)

const (
	memoryDir = "/dev/shm"
	// memoryRoom is a few times what the largest test stores.
	memoryRoom = 8 << 30
)

// QuickDir is t.TempDir for files whose syncs are most of a test's time, and no part
// of what it shows. They are in memory if the machine has room there.
func QuickDir(t testing.TB) string {
	t.Helper()
	dir := newQuickDir(t, "quick")
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// newQuickDir leaves it to the caller to delete the directory. A benchmark gets one
// on disk, and TMPDIR is obeyed.
func newQuickDir(t testing.TB, name string) string {
	t.Helper()
	var parent string
	if _, measuring := t.(*testing.B); !measuring && os.Getenv("TMPDIR") == "" && memoryHasRoom() {
		parent = memoryDir
	}
	dir, err := os.MkdirTemp(parent, "firn-"+name+"-")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func memoryHasRoom() bool {
	var fs syscall.Statfs_t
	return syscall.Statfs(memoryDir, &fs) == nil && fs.Bavail*uint64(fs.Bsize) >= memoryRoom
}
