package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/firnlog/firn/internal/format"
)

// TempSuffix ends the name of the file that ReplaceFile writes first. A crash
// may leave it behind; the next ReplaceFile of that path removes it.
const TempSuffix = ".tmp"

// ReplaceFile sets the contents of path, durably on return. After an error or
// a crash, path has its old contents or its new ones. The caller serialises
// calls for one path.
func ReplaceFile(fsys FS, path string, data []byte) error {
	temp := path + TempSuffix
	f, err := fsys.Create(temp)
	if errors.Is(err, fs.ErrExist) {
		if err = fsys.Remove(temp); err == nil {
			f, err = fsys.Create(temp)
		}
	}
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(temp, path)
	}
	if err != nil {
		_ = fsys.Remove(temp)
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// ReadFile returns the contents of a file of at most limit bytes. A larger one
// cannot be what was written there, so it is format.ErrCorrupt.
func ReadFile(fsys FS, path string, limit int64) ([]byte, error) {
	f, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	if size > limit {
		return nil, format.Corruptf("read %s: %d bytes exceed the limit of %d", path, size, limit)
	}
	data := make([]byte, size)
	if n, err := f.ReadAt(data, 0); n < len(data) {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return data, nil
}

// MkdirAll makes a directory and its missing parents, durably on return.
func MkdirAll(fsys FS, path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	if parent == path {
		return nil
	}
	info, err := fsys.Stat(path)
	switch {
	case err == nil && !info.IsDir():
		return fmt.Errorf("make directory %s: a file has that name", path)
	case err == nil:
		// Whoever made it may have died before this sync. A parent that we may
		// not read, or cannot change, is not one that we made it in.
		if err = fsys.SyncDir(parent); errors.Is(err, fs.ErrPermission) || unsyncable(err) {
			return nil
		}
		return err
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := MkdirAll(fsys, parent); err != nil {
		return err
	}
	if err := fsys.Mkdir(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsys.SyncDir(parent)
}

// unsyncable recognises fsync's answers on a read-only file system, such as a
// container's root with the data directory mounted in it.
func unsyncable(err error) bool {
	return errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL)
}

// RemoveAll deletes path and all below it. A missing path is no error. It
// syncs nothing, so a crash may bring any part back.
func RemoveAll(fsys FS, path string) error {
	err := fsys.Remove(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if !errors.Is(err, syscall.ENOTEMPTY) && !errors.Is(err, syscall.EEXIST) {
		return err
	}
	entries, err := fsys.ReadDir(path)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := RemoveAll(fsys, filepath.Join(path, e.Name())); err != nil {
			return err
		}
	}
	return fsys.Remove(path)
}
