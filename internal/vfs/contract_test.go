package vfs_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/firnlog/firn/internal/vfs"
	"github.com/firnlog/firn/internal/vfs/memfs"
)

// disk is an empty directory on one of the file systems.
type disk struct {
	*testing.T
	vfs.FS
	root string
}

// onBoth holds the simulated disk to what the real one does.
func onBoth(t *testing.T, test func(d disk)) {
	for name, fsys := range map[string]vfs.FS{"real": vfs.OS, "simulated": memfs.New()} {
		t.Run(name, func(t *testing.T) {
			d := disk{t, fsys, t.TempDir()}
			d.check(vfs.MkdirAll(fsys, d.root))
			test(d)
		})
	}
}

func (d disk) at(name string) string { return filepath.Join(d.root, name) }

func (d disk) check(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d disk) fails(err, want error) {
	d.Helper()
	if !errors.Is(err, want) {
		d.Fatalf("got error %v, want %v", err, want)
	}
}

func (d disk) file(name, contents string) vfs.File {
	d.Helper()
	f, err := d.Create(d.at(name))
	d.check(err)
	d.Cleanup(func() { f.Close() })
	_, err = f.WriteAt([]byte(contents), 0)
	d.check(err)
	return f
}

func (d disk) holds(name, want string) {
	d.Helper()
	got, err := vfs.ReadFile(d.FS, d.at(name), 1<<20)
	d.check(err)
	if string(got) != want {
		d.Fatalf("%s holds %q, want %q", name, got, want)
	}
}

func (d disk) lists(want string) {
	d.Helper()
	entries, err := d.ReadDir(d.root)
	d.check(err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	if got := strings.Join(names, " "); got != want {
		d.Fatalf("the directory lists %q, want %q", got, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func TestErrorsMatchThoseOfPackageOS(t *testing.T) {
	onBoth(t, func(d disk) {
		d.check(d.Mkdir(d.at("dir")))
		d.file("dir/a", "")
		missing := d.at("missing")

		d.fails(errOf(d.Create(d.at("dir/a"))), fs.ErrExist)
		d.fails(d.Mkdir(d.at("dir")), fs.ErrExist)
		d.fails(d.Link(d.at("dir/a"), d.at("dir")), fs.ErrExist)
		d.fails(d.Remove(d.at("dir")), syscall.ENOTEMPTY)
		d.fails(errOf(d.Create(d.at("dir/a/b"))), syscall.ENOTDIR)
		for _, err := range []error{
			errOf(d.Open(missing)), errOf(d.OpenReadWrite(missing)), errOf(d.Create(missing + "/a")),
			errOf(d.Stat(missing)), errOf(d.ReadDir(missing)), errOf(d.FreeSpace(missing)),
			d.Remove(missing), d.Rename(missing, d.at("b")), d.SyncDir(missing), d.Mkdir(missing + "/a"),
		} {
			d.fails(err, fs.ErrNotExist)
		}
	})
}

func TestAFileGrowsWithZerosAndShrinks(t *testing.T) {
	onBoth(t, func(d disk) {
		f := d.file("a", "ab")
		d.check(errOf(f.WriteAt([]byte("c"), 3)))
		d.check(f.Allocate(6))
		d.check(f.Allocate(2))
		d.holds("a", "ab\x00c\x00\x00")
		d.check(f.Truncate(1))
		d.check(f.Truncate(2))
		d.check(f.Sync())
		d.holds("a", "a\x00")

		n, err := f.ReadAt(make([]byte, 5), 1)
		d.fails(err, io.EOF)
		info, err := d.Stat(d.at("a"))
		d.check(err)
		if n != 1 || info.Size() != 2 || info.Mode().Perm() != 0o600 {
			d.Fatalf("read %d bytes from a file of %d with mode %v", n, info.Size(), info.Mode())
		}
	})
}

func TestAFileIsWrittenOnlyWhileOpenForIt(t *testing.T) {
	onBoth(t, func(d disk) {
		f := d.file("a", "ab")
		d.check(f.Close())
		d.fails(errOf(f.WriteAt([]byte("x"), 0)), fs.ErrClosed)
		f, err := d.Open(d.at("a"))
		d.check(err)
		defer f.Close()
		d.fails(errOf(f.WriteAt([]byte("x"), 0)), syscall.EBADF)
		d.holds("a", "ab")
	})
}

func TestNamesMoveAndOpenFilesStay(t *testing.T) {
	onBoth(t, func(d disk) {
		old := d.file("b", "old")
		d.file("a", "new")
		d.check(d.Link(d.at("a"), d.at("c")))
		d.check(d.Rename(d.at("a"), d.at("b")))
		d.lists("b c")
		d.holds("b", "new")
		d.check(d.Remove(d.at("b")))
		d.holds("c", "new")

		var got bytes.Buffer
		d.check(errOf(old.SendTo(&got, 1, 2)))
		if got.String() != "ld" {
			d.Fatalf("the replaced file gives %q", got.String())
		}
		d.fails(errOf(old.SendTo(&got, 1, 3)), io.ErrUnexpectedEOF)
	})
}

func TestAMappingSharesItsFilesBytesAndOutlivesIt(t *testing.T) {
	onBoth(t, func(d disk) {
		f := d.file("a", "abcd")
		m, err := f.Map(4)
		d.check(err)
		defer m.Close()
		d.check(errOf(f.WriteAt([]byte("B"), 1)))
		d.check(f.Close())
		d.check(errOf(m.WriteAt([]byte("D"), 3)))
		d.holds("a", "aBcD")

		got := make([]byte, 2)
		d.check(errOf(m.ReadAt(got, 1)))
		if string(got) != "Bc" {
			d.Fatalf("the mapping gives %q", got)
		}
		for _, off := range []int64{-1, 3, 1 << 40} {
			if errOf(m.ReadAt(got, off)) == nil || errOf(m.WriteAt(got, off)) == nil {
				d.Errorf("two bytes at %d lie inside a mapping of four", off)
			}
		}
	})
}

func TestAPageThatHasGoneIsAnErrorAndNotASignal(t *testing.T) {
	onBoth(t, func(d disk) {
		f := d.file("a", "")
		d.check(f.Allocate(1 << 17))
		m, err := f.Map(1 << 17)
		d.check(err)
		defer m.Close()
		d.check(f.Truncate(0))
		if p := make([]byte, 8); errOf(m.ReadAt(p, 1<<16)) == nil || errOf(m.WriteAt(p, 1<<16)) == nil {
			d.Fatal("reached a page past the end of the file")
		}
	})
}

func TestALockHasOneHolderInOneProcessToo(t *testing.T) {
	onBoth(t, func(d disk) {
		first, err := d.TryLock(d.at("lock"))
		d.check(err)
		d.fails(errOf(d.TryLock(d.at("lock"))), vfs.ErrLocked)

		released := make(chan error, 1)
		go func() { released <- first.Close() }()
		second, err := d.Lock(d.at("lock"))
		d.check(err)
		d.check(<-released)
		d.fails(errOf(d.TryLock(d.at("lock"))), vfs.ErrLocked)
		d.check(second.Close())
	})
}

func TestReplaceFileClearsAwayALeftover(t *testing.T) {
	onBoth(t, func(d disk) {
		d.file("a"+vfs.TempSuffix, "from a crash")
		d.check(vfs.ReplaceFile(d.FS, d.at("a"), []byte("one")))
		d.lists("a")
		d.holds("a", "one")
		if errOf(vfs.ReadFile(d.FS, d.at("a"), 2)) == nil {
			d.Fatal("read a file that is over the limit")
		}
	})
}

func TestTreesAreMadeAndRemoved(t *testing.T) {
	onBoth(t, func(d disk) {
		for range 2 {
			d.check(vfs.MkdirAll(d.FS, d.at("a/b/c")))
		}
		d.file("a/b/file", "x")
		if vfs.MkdirAll(d.FS, d.at("a/b/file")) == nil {
			d.Fatal("took a file for a directory")
		}
		for range 2 {
			d.check(vfs.RemoveAll(d.FS, d.at("a")))
		}
		d.lists("")
	})
}
