package peers

import (
	"os"
	"syscall"
	"testing"
)

const memoryDir = "/dev/shm"

// The room that memoryDir must have, which is a few times what the largest test stores.
// It is a quota, and says nothing of how much memory is free.
const (
	roomForFiles   = 1 << 30
	roomForBuckets = 8 << 30
)

// QuickDir is t.TempDir for files whose syncs are most of a test's time, and no part
// of what it shows. They are in memory if /dev/shm has room.
func QuickDir(t testing.TB) string {
	t.Helper()
	dir := newQuickDir(t, "quick", roomForFiles)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// newQuickDir leaves it to the caller to delete the directory. A benchmark gets one
// on disk, and TMPDIR is obeyed.
func newQuickDir(t testing.TB, name string, room uint64) string {
	t.Helper()
	var parent string
	if !isBenchmark(t) && os.Getenv("TMPDIR") == "" && memoryHas(room) {
		parent = memoryDir
	}
	dir, err := os.MkdirTemp(parent, "firn-"+name+"-")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func memoryHas(room uint64) bool {
	var fs syscall.Statfs_t
	return syscall.Statfs(memoryDir, &fs) == nil && fs.Bavail*uint64(fs.Bsize) >= room
}
