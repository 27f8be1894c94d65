package vfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Sync uses fdatasync, which leaves out the file's times.
func (f osFile) Sync() error {
	return f.wrap("fdatasync", uninterrupted(func() error { return unix.Fdatasync(int(f.Fd())) }))
}

func (f osFile) Allocate(size int64) error {
	err := uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return f.fillZeros(size)
	}
	return f.wrap("fallocate", err)
}
