package vfs_test

import (
	"syscall"
	"testing"

	"github.com/firnlog/firn/internal/vfs"
)

func TestAllocateClaimsBlocksAndLeavesNoHole(t *testing.T) {
	const size = 1 << 20
	d := disk{t, vfs.OS, t.TempDir()}
	d.check(d.file("a", "").Allocate(size))
	info, err := d.Stat(d.at("a"))
	d.check(err)
	if claimed := info.Sys().(*syscall.Stat_t).Blocks * 512; claimed < size {
		t.Fatalf("%d of %d bytes have blocks", claimed, size)
	}
}
