package release

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// TestTheReadmesCommandsRun types every line of every sh block. What follows "# →"
// must be printed, with ", " for a new line.
func TestTheReadmesCommandsRun(t *testing.T) {
	t.Parallel()
	s, minio, data := newShell(t, root, t.TempDir()), firnproc.ReserveAddr(t), t.TempDir()
	peers.Tool(t, "minio") // or the script would download it
	_, port, _ := strings.Cut(minio, ":")
	s.env = append(s.env, "FIRN_DATA_DIR="+filepath.Join(data, "default"), "LOCAL_DIR="+data, "MINIO_PORT="+port, "FIRN="+filepath.Join(s.bin, "firn"))
	local := strings.NewReplacer("127.0.0.1:9000", minio, "minio-local-data", data)

	stop, exports, checked := func() {}, "", 0
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(must.Read(t, root, "README.md"), -1) {
		for line := range strings.Lines(local.Replace(block[1])) {
			line, comment, _ := strings.Cut(strings.TrimSpace(line), " # ")
			switch line = strings.TrimSpace(line); {
			case line == "go test ./...": // which this is a part of
			case strings.HasSuffix(line, " serve"), strings.HasPrefix(line, "deploy/"):
				stop()
				stop = s.serve(line)
			case strings.HasPrefix(line, "export "):
				exports += line + "\n"
			default:
				out := s.do(exports + line)
				if want, shown := strings.CutPrefix(comment, "→ "); shown {
					expectIn(t, out, strings.ReplaceAll(want, ", ", "\n"))
					checked++
				}
			}
		}
	}
	if checked == 0 {
		t.Error("the README shows no output")
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(root, "docs/*.md"))
	must.Pass(t, err)
	readme := must.Read(t, root, "README.md")
	for _, page := range pages {
		expectIn(t, readme, "(docs/"+filepath.Base(page)+")")
	}
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	for _, page := range append(pages, filepath.Join(root, "README.md"), filepath.Join(root, "CONTRIBUTING.md")) {
		for _, match := range link.FindAllStringSubmatch(must.Read(t, page), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || match[2] != "" && !anchors(must.Read(t, target))[match[2]] {
				t.Errorf("%s has the dead link %s", page, match[0])
			}
		}
	}
}

// anchors names a page's headings as GitHub does.
func anchors(page string) map[string]bool {
	names, dropped := map[string]bool{}, regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names[strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")] = true
	}
	return names
}
