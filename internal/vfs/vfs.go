// Package vfs is the boundary between Firn and the disk. It is small so that
// tests can put a disk behind it that fails, fills up and loses power.
//
// Nothing is durable until it is synced: a file's bytes by File.Sync, and its
// name by FS.SyncDir of the directory that holds it. Errors match fs.ErrExist,
// fs.ErrNotExist and syscall's numbers under errors.Is, as those of package os
// do. Files and directories are created for their owner alone.
package vfs

import (
	"errors"
	"io"
	"io/fs"
)

// ErrLocked is TryLock's answer when the lock has another holder.
var ErrLocked = errors.New("locked by another process")

// FS is a file system. It is safe for concurrent use.
type FS interface {
	// Create makes an empty file, open for reading and writing. It fails with
	// fs.ErrExist if the name is taken.
	Create(path string) (File, error)
	// Open opens a file for reading.
	Open(path string) (File, error)
	// OpenReadWrite opens a file that exists for reading and writing.
	OpenReadWrite(path string) (File, error)

	// Rename moves a file or directory atomically, replacing a file at newPath.
	Rename(oldPath, newPath string) error
	// Link gives a file a second name. It fails with fs.ErrExist if that is taken.
	Link(oldPath, newPath string) error
	// Remove deletes a file or an empty directory. Open files stay usable.
	Remove(path string) error
	// Mkdir makes one directory. It fails with fs.ErrExist if the name is taken.
	Mkdir(path string) error
	// SyncDir makes the directory's own entries durable.
	SyncDir(path string) error

	// ReadDir lists a directory, sorted by name.
	ReadDir(path string) ([]fs.DirEntry, error)
	// Stat describes a file or directory.
	Stat(path string) (fs.FileInfo, error)
	// FreeSpace returns how many more bytes fit on the disk that holds path.
	FreeSpace(path string) (int64, error)

	// Lock waits for an exclusive advisory lock on a file, which it creates if
	// need be. Holders in one process exclude each other too. Closing the
	// result releases the lock, and so does the death of the process.
	Lock(path string) (io.Closer, error)
	// TryLock is Lock, but fails with ErrLocked instead of waiting.
	TryLock(path string) (io.Closer, error)
}

// File is an open file. It has no cursor, and all methods but Close may be
// called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer

	// Size returns the file's length.
	Size() (int64, error)
	// Truncate sets the file's length.
	Truncate(size int64) error
	// Allocate grows the file to size with zeros, and claims the blocks for
	// them now, so that a full disk shows here and not at a later write.
	Allocate(size int64) error
	// Sync makes durable the file's length and the writes that returned before
	// the call. If it fails, those writes may still be readable, yet no later
	// Sync stores them, even one that succeeds.
	Sync() error
	// Map maps the first size bytes, which must exist, of a file that is open
	// for writing. The mapping outlives the File.
	Map(size int64) (Mapping, error)
	// SendTo writes the n bytes at off to w. If w is a socket they do not pass
	// through user space, and its write deadline applies. A file that is too
	// short gives io.ErrUnexpectedEOF.
	SendTo(w io.Writer, off, n int64) (int64, error)
}

// Mapping is a file's bytes in memory: access costs no system call. It hands
// out no slice, so nothing can point into it after Close, and a page that the
// kernel cannot provide is an error instead of a fatal signal. An access must
// lie wholly inside it. The caller keeps writes and Close apart from other calls.
type Mapping interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
}
