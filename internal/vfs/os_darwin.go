package vfs

// Sync is os.File's here, which asks for F_FULLFSYNC: a plain fsync on macOS
// leaves the data in the drive's cache.

func (f osFile) Allocate(size int64) error { return f.fillZeros(size) }
