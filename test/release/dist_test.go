package release

import (
	"debug/buildinfo"
	"debug/elf"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
)

func onlyForARelease(t *testing.T) {
	if *dist == "" {
		t.Skip("make dist runs this")
	}
}

// versionOfHEAD returns how the version ends: with the commit's tag, or else its time.
func versionOfHEAD(t *testing.T) string {
	name := newShell(t, root, "").do("git describe --tags --exact-match 2>/dev/null || git log -1 --format=-dev.%ct")
	return strings.TrimPrefix(strings.TrimSpace(name), "v")
}

func TestEachArchiveHasAStaticBinaryForItsSystem(t *testing.T) {
	onlyForARelease(t)
	newShell(t, *dist, "").do("shasum -a 256 --check firn_*_checksums.txt")
	version := versionOfHEAD(t)
	for _, system := range []string{"linux", "darwin"} {
		for _, arch := range []string{"amd64", "arm64"} {
			t.Run(system+"/"+arch, func(t *testing.T) {
				dir := t.TempDir()
				s, binary := newShell(t, dir, dir), filepath.Join(dir, "firn")
				archive := artifact(t, *dist, "firn_*_"+system+"_"+arch+".tar.gz")
				expectIn(t, filepath.Base(archive), version+"_"+system)
				s.do("tar -xf " + archive + "; ls LICENSE THIRD-PARTY-LICENSES docs/commands.md completions/firn.{bash,zsh,fish}")
				info, err := buildinfo.ReadFile(binary)
				must.Pass(t, err)
				expectIn(t, info.String(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0", "vcs.revision=")
				if system == "linux" {
					expectNoLoader(t, binary)
					artifact(t, *dist, "firn_*_"+arch+".deb")
				}
				if system == runtime.GOOS && arch == runtime.GOARCH {
					s.doTheMainJob()
				}
			})
		}
	}
}

func expectNoLoader(t *testing.T, binary string) {
	file, err := elf.Open(binary)
	must.Pass(t, err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("it needs a dynamic loader")
	}
}

// TestHEADInstallsFromAGitURL sees what is committed, and no more.
func TestHEADInstallsFromAGitURL(t *testing.T) {
	onlyForARelease(t)
	checkout, err := filepath.Abs(root)
	must.Pass(t, err)
	s := newShell(t, t.TempDir(), t.TempDir())
	s.do("git clone file://" + checkout + " clone; GOFLAGS=-buildvcs=auto go install -C clone ./cmd/firn") // the default, whatever this machine has
	commit := s.do("git -C clone rev-parse HEAD; rm -rf clone")[:12]
	expectIn(t, s.do("firn version"), ", commit "+commit+",")
	s.doTheMainJob()
}
