package deploy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// An image is what deploy/Dockerfile says: the rest of each line, by its instruction.
type image struct {
	t           *testing.T
	build, last map[string][]string // the two stages
}

func readImage(t *testing.T) image {
	var stages []map[string][]string
	for line := range strings.Lines(strings.ReplaceAll(must.Read(t, root, "deploy/Dockerfile"), "\\\n", " ")) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if instruction == "FROM" {
			stages = append(stages, map[string][]string{})
		}
		if len(stages) > 0 {
			stage := stages[len(stages)-1]
			stage[instruction] = append(stage[instruction], rest)
		}
	}
	return image{t, stages[0], stages[1]}
}

// words reads an instruction's JSON form, since the other needs a shell.
func (i image) words(instruction string) (words []string) {
	rest := i.last[instruction][0]
	must.Pass(i.t, json.Unmarshal([]byte(rest[max(strings.IndexByte(rest, '['), 0):]), &words))
	return words
}

// unpack gives a host the image's variables and settings.
func (i image) unpack(h *host) {
	for pair := range strings.FieldsSeq(strings.Join(i.last["ENV"], " ")) {
		name, value, _ := strings.Cut(pair, "=")
		h.env[name] = value
	}
	for _, line := range i.last["COPY"] {
		words := strings.Fields(line)
		if from, to := words[len(words)-2], words[len(words)-1]; strings.HasPrefix(to, "/etc/firn/") {
			h.mounts[filepath.Dir(to)] = h.t.TempDir()
			h.write(to, h.localize(must.Read(h.t, root, from)))
		}
	}
}

// run starts the image on a host. With no arguments, it has the image's.
func (i image) run(h *host, args ...string) *process {
	if len(args) == 0 {
		args = i.words("CMD")
	}
	// Where an argument beats the image's settings, it must open the port itself.
	for option, port := range map[string]int{"--set=listeners=": 9092, "--admin=": 9192} {
		if strings.Contains(strings.Join(args, " "), option) {
			delete(h.open, port)
		}
	}
	return h.start(append(i.words("ENTRYPOINT"), args...)...)
}

func (h *host) check(words []string) func() error {
	return func() error { _, err := output(h.command(words...)); return err }
}

func TestTheImageServesWithNoOptionButAnAddress(t *testing.T) {
	t.Parallel()
	img, n := readImage(t), newNetwork(t)
	container := n.add("firn")
	img.unpack(container)
	volume := t.TempDir()
	container.mounts[img.words("VOLUME")[0]] = volume
	container.env["FIRN_ADVERTISE"] = "firn:9092"
	healthy := container.check(img.words("HEALTHCHECK"))
	if healthy() == nil {
		t.Error("it is healthy before it has started")
	}

	broker := img.run(container)
	broker.await(healthy)
	for exposed := range strings.FieldsSeq(img.last["EXPOSE"][0]) {
		port, _ := strconv.Atoi(exposed)
		container.reach(port)
	}
	n.add().do("hello\n", "firn produce greetings --brokers firn:9092")
	container.expectRecords("", "hello")
	broker.stop()
	must.Read(t, volume, "bucket/catalog")
}

func TestTheImageHasNoShellAndItsUserOwnsTheVolume(t *testing.T) {
	img := readImage(t)
	user := img.last["USER"][0]
	if uid, err := strconv.Atoi(strings.Split(user, ":")[0]); err != nil || uid == 0 || img.last["FROM"][0] != "scratch" || img.last["RUN"] != nil {
		t.Errorf("the last stage is %v", img.last)
	}
	expectIn(t, strings.Join(img.last["COPY"], "\n"),
		"--chown="+user+" /out/empty "+img.words("VOLUME")[0], "/out/firn "+binaryPath, "/etc/ssl/certs/ca-certificates.crt")
}

// With its flags, a real build would compile every library again. A dry run still
// needs each package and each embedded file.
func TestTheImagesBuildCommandFindsAllItNeedsInTheContext(t *testing.T) {
	t.Parallel()
	img, context := readImage(t), buildContext(t)
	_, command, _ := strings.Cut(img.build["RUN"][0], "CGO_ENABLED=0")
	cmd := peers.Command(t, "sh", "-c", "CGO_ENABLED=0"+strings.Replace(command, "go build", "go build -n", 1))
	cmd.Dir, cmd.Env = context, append(os.Environ(), "TARGETARCH=arm64", "VERSION=1.2.3")
	plan, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, plan[max(len(plan)-2000, 0):])
	}
	expectIn(t, string(plan[max(len(plan)-2000, 0):]), "main.version=1.2.3", "/out/firn")

	for _, line := range img.last["COPY"] {
		if words := strings.Fields(line); !strings.HasPrefix(line, "--from") {
			must.Read(t, context, words[len(words)-2])
		}
	}
	_, version, _ := strings.Cut(must.Read(t, root, "go.mod"), "\ngo ")
	expectIn(t, img.build["FROM"][0], "golang:"+strings.Join(strings.Split(version, ".")[:2], ".")+"-")
}

// buildContext copies what .dockerignore lets in.
func buildContext(t *testing.T) string {
	if testing.Short() {
		t.Skip("-short leaves out tests of the binary")
	}
	context := t.TempDir()
	_, exceptions, found := strings.Cut(must.Read(t, root, ".dockerignore"), "\n*\n")
	if !found {
		t.Fatal(".dockerignore does not start by leaving everything out")
	}
	for exception := range strings.FieldsSeq(exceptions) {
		path := strings.TrimPrefix(exception, "!")
		from, to := filepath.Join(root, path), filepath.Join(context, path)
		if info, err := os.Stat(from); err == nil && info.IsDir() {
			must.Pass(t, os.CopyFS(to, os.DirFS(from)))
			continue
		}
		must.Pass(t, os.MkdirAll(filepath.Dir(to), 0o700))
		must.Pass(t, os.WriteFile(to, []byte(must.Read(t, from)), 0o600))
	}
	return context
}
