package memfs_test

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/firnlog/firn/internal/vfs"
	"github.com/firnlog/firn/internal/vfs/memfs"
)

const absent = "absent"

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(f vfs.File, s string, off int64) error {
	_, err := f.WriteAt([]byte(s), off)
	return err
}

// durableFile makes a file in the root that survives a crash.
func durableFile(t *testing.T, m *memfs.FS, path, contents string) vfs.File {
	t.Helper()
	f, err := m.Create(path)
	check(t, err)
	check(t, write(f, contents, 0), f.Sync(), m.SyncDir("/"))
	return f
}

func read(t *testing.T, m *memfs.FS, paths ...string) string {
	t.Helper()
	var all []string
	for _, path := range paths {
		data, err := vfs.ReadFile(m, path, 100)
		if errors.Is(err, fs.ErrNotExist) {
			data, err = []byte(absent), nil
		}
		check(t, err)
		all = append(all, strings.ReplaceAll(string(data), "\x00", "_"))
	}
	return strings.Join(all, " ")
}

// outcomes checks the set of what crashes of m leave at the paths.
func outcomes(t *testing.T, m *memfs.FS, paths []string, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(500) {
		got := read(t, m.Crash(rand.New(rand.NewPCG(seed, 0))), paths...)
		if again := read(t, m.Crash(rand.New(rand.NewPCG(seed, 0))), paths...); again != got {
			t.Fatalf("seed %d gives both %q and %q", seed, got, again)
		}
		seen[got] = true
	}
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("crashes leave %q, want %q", got, want)
	}
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestBytesAndNamesAreSyncedApart(t *testing.T) {
	m := memfs.New()
	named, err := m.Create("/named")
	check(t, err)
	check(t, write(named, "x", 0), m.SyncDir("/"))
	unnamed, err := m.Create("/unnamed")
	check(t, err)
	check(t, write(unnamed, "x", 0), unnamed.Sync())
	expect(t, read(t, m.Crash(nil), "/named", "/unnamed"), " absent")

	if err := named.Sync(); !errors.Is(err, memfs.ErrCrashed) {
		t.Fatalf("a sync after the crash gives %v", err)
	}
}

func TestAnUnsyncedWriteIsKeptLostTornOrZeroed(t *testing.T) {
	m := memfs.New()
	check(t, write(durableFile(t, m, "/f", "s"), "ab", 1))
	outcomes(t, m, []string{"/f"}, "s", "sa", "sab", "sa_", "s_b", "s__")
}

func TestUnsyncedRemovalsSurviveInAnyCombination(t *testing.T) {
	m := memfs.New()
	durableFile(t, m, "/a", "a")
	durableFile(t, m, "/b", "b")
	check(t, m.Remove("/a"), m.Remove("/b"))
	outcomes(t, m, []string{"/a", "/b"}, "a b", "absent b", "a absent", "absent absent")
}

func TestARenameBetweenDirectoriesIsAtomic(t *testing.T) {
	m := memfs.New()
	check(t, m.Mkdir("/dir"))
	durableFile(t, m, "/f", "x")
	check(t, m.Rename("/f", "/dir/f"))
	synced := m.Kill()
	outcomes(t, m, []string{"/f", "/dir/f"}, "x absent", "absent x")
	check(t, synced.SyncDir("/dir"))
	outcomes(t, synced, []string{"/f", "/dir/f"}, "absent x")
}

func TestAKillKeepsWritesAsUnsyncedAsTheyWereAndFreesLocks(t *testing.T) {
	m := memfs.New()
	check(t, write(durableFile(t, m, "/f", "old"), "new", 0))
	_, err := m.TryLock("/lock")
	check(t, err)

	m = m.Kill()
	expect(t, read(t, m, "/f"), "new")
	_, err = m.TryLock("/lock")
	check(t, err)
	expect(t, read(t, m.Crash(nil), "/f"), "old")
}

func TestASyncCoversOnlyWhatCameBeforeItsCall(t *testing.T) {
	m := memfs.New()
	f := durableFile(t, m, "/f", "")
	check(t, write(f, "a", 0))
	m.SetFault(func(op memfs.Op, _ string) error {
		if op == memfs.OpSync {
			return write(f, "b", 1)
		}
		return nil
	})
	check(t, f.Sync())
	expect(t, read(t, m.Crash(nil), "/f"), "a")
}

func TestWhatAFailedSyncDroppedStaysReadableAndIsNeverStored(t *testing.T) {
	m := memfs.New()
	f := durableFile(t, m, "/f", "a")
	check(t, write(f, "b", 1))
	m.SetFault(func(memfs.Op, string) error { return syscall.EIO })
	if err := f.Sync(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the sync gives %v", err)
	}
	m.SetFault(nil)
	check(t, write(f, "c", 2), f.Sync())
	expect(t, read(t, m, "/f"), "abc")
	expect(t, read(t, m.Crash(nil), "/f"), "a_c")
}

func TestAFullDiskTakesWhatFitsAndIsFreedByTheLastClose(t *testing.T) {
	m := memfs.New()
	m.SetCapacity(4)
	f := durableFile(t, m, "/f", "ab")
	if err := write(f, "cde", 2); !errors.Is(err, syscall.ENOSPC) || !errors.Is(f.Allocate(5), syscall.ENOSPC) {
		t.Fatalf("growing past the capacity gives %v", err)
	}
	expect(t, read(t, m, "/f"), "abcd")

	check(t, m.Remove("/f"))
	whileOpen := m.Used()
	check(t, f.Close())
	if whileOpen != 4 || m.Used() != 0 || m.OpenFiles() != 0 {
		t.Fatalf("a deleted file takes %d bytes while open and %d after", whileOpen, m.Used())
	}
}

func TestACrashEndsTheWaitForALock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := memfs.New()
		_, err := m.Lock("/lock")
		check(t, err)
		go func() { _, err = m.Lock("/lock") }()
		synctest.Wait()
		m.Crash(nil)
		synctest.Wait()
		if !errors.Is(err, memfs.ErrCrashed) {
			t.Fatalf("the waiter got %v", err)
		}
	})
}

func TestReplaceFileLeavesTheOldOrTheNewAtEveryCall(t *testing.T) {
	for calls, finished := 0, false; !finished; calls++ {
		m := memfs.New()
		durableFile(t, m, "/f", "old")
		left := calls
		m.SetFault(func(memfs.Op, string) error {
			if left--; left < 0 {
				m.Kill()
			}
			return nil
		})
		finished = vfs.ReplaceFile(m, "/f", []byte("newer")) == nil
		for seed := range uint64(50) {
			if got := read(t, m.Crash(rand.New(rand.NewPCG(seed, 0))), "/f"); got != "newer" && (finished || got != "old") {
				t.Fatalf("a crash after %d calls leaves %q", calls, got)
			}
		}
	}
}

func TestMkdirAllMakesDurableWhatAKilledProcessMade(t *testing.T) {
	m := memfs.New()
	check(t, m.Mkdir("/a"))
	m = m.Kill()
	check(t, vfs.MkdirAll(m, "/a/b/c"))
	_, err := m.Crash(nil).Stat("/a/b/c")
	check(t, err)
}
