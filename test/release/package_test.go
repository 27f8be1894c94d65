package release

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

var dist = flag.String("dist", "", "check what make dist has put in this directory")

// artifact returns the one file whose name matches.
func artifact(t *testing.T, dir, pattern string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(files) != 1 {
		t.Fatalf("%s in %s: %q, %v", pattern, dir, files, err)
	}
	return files[0]
}

// quickDist packages a binary for this machine alone, and with go test's flags. The
// release's would compile every library again.
func quickDist(t *testing.T) string {
	s, dir := newShell(t, root, filepath.Dir(peers.Tool(t, "goreleaser"))), t.TempDir()
	config := regexp.MustCompile(`(?m)^ +(env|flags): .*\n`).ReplaceAllString(must.Read(t, root, ".goreleaser.yaml"), "")
	config = regexp.MustCompile(`targets: .*`).ReplaceAllString(config, "targets: [linux_"+runtime.GOARCH+"]")
	must.Pass(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config+"dist: "+dir+"/dist\n"), 0o600))
	s.do("goreleaser release --snapshot --skip archive --config " + dir + "/config.yaml")
	return dir + "/dist"
}

// TestTheDebianPackageInstallsRunsAndKeepsWhatIsTheUsers has dpkg work in a directory
// that stands for a machine.
func TestTheDebianPackageInstallsRunsAndKeepsWhatIsTheUsers(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("dpkg"); err != nil || os.Geteuid() != 0 {
		t.Skip("it takes dpkg, and root")
	}
	machine, from := t.TempDir(), *dist
	s := newShell(t, machine, machine+"/usr/bin")
	if from == "" {
		from = quickDist(t)
	}
	deb := artifact(t, from, "firn_*_"+runtime.GOARCH+".deb")
	dpkg := "dpkg --root " + machine + " --log /dev/null --force-script-chrootless --force-depends "

	s.do("mkdir -p etc var/lib/dpkg var/lib/firn; touch etc/passwd etc/group var/lib/dpkg/status var/lib/firn/identity")
	expectIn(t, s.do(dpkg+"--install "+deb), "systemctl enable --now firn")
	expectIn(t, must.Read(t, machine, "etc/passwd"), "firn:", ":/var/lib/firn:/usr/sbin/nologin")
	group := strings.Split(must.Read(t, machine, "etc/group"), ":")[2]
	expectIn(t, s.do("stat -c '%n %a %u %g' etc/firn/*"), fmt.Sprintf("firn.properties 640 0 %s\n", group), "firn.env 600 0 0\n")
	expectIn(t, must.Read(t, machine, "usr/lib/systemd/system/firn.service"), "ExecStart=/usr/bin/firn serve --config /etc/firn/firn.properties")

	expectIn(t, must.Read(t, machine, "usr/share/doc/firn/THIRD-PARTY-LICENSES"), "==== Go: LICENSE", "aws-sdk-go-v2: NOTICE.txt", "franz-go: LICENSE")

	version := strings.ReplaceAll(strings.TrimSpace(s.do("dpkg-deb --field "+deb+" Version")), "~", "-")
	expectIn(t, s.do("firn version"), "firn "+version+" (")
	expectIn(t, s.do(". usr/share/bash-completion/completions/firn; complete -p firn"), "__start_firn")
	s.doTheMainJob()

	s.do("echo node.id=7 >>etc/firn/firn.properties")
	expectIn(t, s.do(dpkg+"--install "+deb), "systemctl restart firn")
	expectIn(t, must.Read(t, machine, "etc/firn/firn.properties"), "node.id=7")
	s.do(dpkg + "--purge firn; test ! -e usr/bin/firn -a ! -e etc/firn -a -e var/lib/firn/identity")
}
