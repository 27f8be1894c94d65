package vfs

import (
	"errors"
	"io/fs"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

var (
	errOutsideMapping = errors.New("access outside the mapping")
	errPageFault      = errors.New("page fault: the disk is full or failing, or the file was cut short")
)

type mapping struct {
	path string
	data []byte
}

func (f osFile) Map(size int64) (Mapping, error) {
	data, err := unix.Mmap(int(f.Fd()), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, f.wrap("mmap", err)
	}
	return &mapping{path: f.Name(), data: data}, nil
}

func (m *mapping) ReadAt(p []byte, off int64) (int, error) {
	if !m.holds(off, len(p)) {
		return 0, m.wrap(errOutsideMapping)
	}
	return m.copy(p, m.data[off:])
}

func (m *mapping) WriteAt(p []byte, off int64) (int, error) {
	if !m.holds(off, len(p)) {
		return 0, m.wrap(errOutsideMapping)
	}
	return m.copy(m.data[off:], p)
}

func (m *mapping) holds(off int64, n int) bool {
	return off >= 0 && off <= int64(len(m.data)-n)
}

// copy turns SIGBUS into an error. Allocating blocks does not rule the signal
// out: a sector can be unreadable, and a copy-on-write file system needs a
// new block for each write.
func (m *mapping) copy(dst, src []byte) (n int, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = m.wrap(errPageFault)
		}
	}()
	return copy(dst, src), nil
}

func (m *mapping) Close() error {
	data := m.data
	m.data = nil
	if err := unix.Munmap(data); err != nil {
		return m.wrap(err)
	}
	return nil
}

func (m *mapping) wrap(err error) error {
	return &fs.PathError{Op: "mmap", Path: m.path, Err: err}
}
