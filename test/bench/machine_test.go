package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/vfs"
	"github.com/firnlog/firn/test/bench/internal/load"
)

// settle readies the machine for a turn that writes so many bytes. No turn pays
// for the writes of the one before it, or for being the first to use a page of
// memory, which in a virtual machine can cost several times the write itself.
func settle(b *testing.B, writes int) {
	syscall.Sync()
	runtime.GC()
	// Small pages come from the fragments that small writes get, and huge ones are quicker to touch.
	const smallPages, madviseHuge = 256 * mib, 14
	size := smallPages + min(writes, procBytes(b, "/proc/meminfo", "MemFree")*8/10)
	memory, err := syscall.Mmap(-1, 0, size, syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	must.Pass(b, err)
	_ = unix.Madvise(memory[smallPages:], madviseHuge)
	for at := 0; at < size; at += 4 * kib {
		memory[at] = 1
	}
	must.Pass(b, syscall.Munmap(memory))
}

// procBytes reads a line such as "VmRSS: 1024 kB".
func procBytes(b *testing.B, path, name string) (size int) {
	_, line, _ := strings.Cut(string(readProc(b, path)), name+":")
	_, err := fmt.Sscan(line, &size)
	must.Pass(b, err)
	return size * kib
}

func readProc(b *testing.B, path string) []byte {
	if runtime.GOOS != "linux" {
		b.Skip("the benchmarks read CPU time and memory from Linux's /proc")
	}
	text, err := os.ReadFile(path)
	must.Pass(b, err)
	return text
}

// A process is a running one's id.
type process int

func self() process { return process(os.Getpid()) }

func (p process) file(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

func (p process) cpuTime(b *testing.B) time.Duration {
	const tick = 10 * time.Millisecond // fixed by Linux's ABI
	stat := readProc(b, p.file("stat"))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system int64
	_, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	must.Pass(b, err)
	return time.Duration(user+system) * tick
}

func (p process) residentMiB(b *testing.B) float64 {
	return float64(procBytes(b, p.file("status"), "VmRSS")) / mib
}

// peakMiB is the highest resident size since the start, or since resetPeak.
func (p process) peakMiB(b *testing.B) float64 {
	return float64(procBytes(b, p.file("status"), "VmHWM")) / mib
}

func (p process) resetPeak(b *testing.B) {
	must.Pass(b, os.WriteFile(p.file("clear_refs"), []byte("5"), 0))
}

// meter measures a broker and its client, which may be 0, while work moves so
// many bytes. Work returns the time that counts.
func meter(b *testing.B, broker, client process, size int, work func() (time.Duration, error)) figures {
	spenders := map[quantity]process{brokerCPU: broker}
	if client != 0 {
		spenders[clientCPU] = client
	}
	f := figures{}
	for q, p := range spenders {
		f[q] = p.cpuTime(b).Seconds()
	}
	broker.resetPeak(b)
	took, err := work()
	must.Pass(b, err)
	for q, p := range spenders {
		f[q] = (p.cpuTime(b).Seconds() - f[q]) / (float64(size) / gib)
	}
	f[rate], f[peakMemory] = float64(size)/mib/took.Seconds(), broker.peakMiB(b)
	return f
}

// timed is for work that counts from its start to its end.
func timed(work func() error) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		began := time.Now()
		err := work()
		return time.Since(began), err
	}
}

// bareDisk writes a new file in pieces of 1 MiB. Its rate is the better of
// syncing once, and every 5 MiB, which is what a producer can have in flight.
func bareDisk(b *testing.B, size int) figures {
	write := func(syncBytes int) float64 {
		path := filepath.Join(b.TempDir(), "plain")
		f, err := vfs.OS.Create(path)
		must.Pass(b, err)
		defer func() { must.Pass(b, os.Remove(path)) }()
		defer f.Close()

		settle(b, size)
		began := time.Now()
		for at := 0; at < size; at += mib {
			_, err := f.WriteAt(load.Value(at/mib, mib), int64(at))
			must.Pass(b, err)
			if end := at + mib; end%syncBytes == 0 || end >= size {
				must.Pass(b, f.Sync())
			}
		}
		return float64(size) / mib / time.Since(began).Seconds()
	}
	return figures{rate: max(write(size), write(5*mib))}
}
