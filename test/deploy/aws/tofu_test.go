package aws

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// object is a JSON object, which is also how OpenTofu is given values.
type object = map[string]any

// providerBlock leaves it to AWS_ENDPOINT_URL to aim each service at moto: checking a block
// of endpoints takes the provider longer than all else. The proxy is for S3 Control, which
// puts the account's number before the endpoint's host, and for whatever ignores the variable.
const providerBlock = `
provider "aws" {
  region                  = "us-east-1"
  access_key              = "firn-test"
  secret_key              = "firn-test-secret"
  skip_metadata_api_check = true
  s3_use_path_style       = true
  max_retries             = 2
  http_proxy              = %[1]q
  https_proxy             = %[1]q
}
`

// A workspace is a root module, whose provider talks to moto.
type workspace struct {
	t   *testing.T
	dir string
	env []string
}

func newWorkspace(t *testing.T, moto *peers.S3Server) *workspace {
	peers.Tool(t, "tofu")
	w := &workspace{t: t, dir: t.TempDir()}
	w.write("provider.tf", fmt.Sprintf(providerBlock, moto.Endpoint))
	must.Pass(t, os.Symlink(inRepo(t, "deploy"), filepath.Join(w.dir, "deploy")))
	w.env = append(moto.Env(), "HOME="+w.dir, "AWS_ENDPOINT_URL="+moto.Endpoint, "CHECKPOINT_DISABLE=1", "TF_INPUT=0", "GOGC=400")
	w.env = append(w.env, startProvider(t, w.env))
	return w
}

// startProvider runs the provider until the test ends, and returns the variable that
// leads tofu to it. That needs no init, which would ask a registry. And tofu would
// start it four times for each apply, at some seconds each.
func startProvider(t *testing.T, env []string) string {
	const variable = "TF_REATTACH_PROVIDERS="
	pattern := filepath.Join(peers.Providers(t), "*", "hashicorp", "aws", "*", runtime.GOOS+"_"+runtime.GOARCH, "terraform-provider-aws*")
	found, err := filepath.Glob(pattern)
	if err != nil || len(found) != 1 {
		t.Fatalf("%s matches %v: %v", pattern, found, err)
	}
	socketDir, err := os.MkdirTemp("", "firn-") // t.TempDir may be too long for a socket
	must.Pass(t, err)
	cmd := peers.Command(t, found[0], "-debug")
	cmd.Env = slices.Concat(env, []string{"TMPDIR=" + socketDir, "TF_LOG_SDK=off", "TF_LOG_PROVIDER_AWS=off"})
	// As in its own tests against canned answers, it then polls without sleeping for as long as AWS would take.
	cmd.Env = append(cmd.Env, "VCR_MODE=REPLAY_ONLY", "VCR_PATH="+socketDir)
	stdout, err := cmd.StdoutPipe()
	must.Pass(t, err)
	must.Pass(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the end of the test kills it
		must.Pass(t, os.RemoveAll(socketDir))
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if _, value, ok := strings.Cut(lines.Text(), variable); ok {
			return variable + strings.Replace(strings.Trim(value, "'"), "registry.terraform.io", "registry.opentofu.org", 1)
		}
	}
	t.Fatal("the provider has not said where it listens")
	return ""
}

func (w *workspace) write(name, text string) { write(w.t, filepath.Join(w.dir, name), text) }

// call puts a call of a module under deploy/aws in a file of its own, with an output of the same name.
func (w *workspace) call(name, dir string, values object) {
	block := with(values, object{"source": "./" + filepath.Join("deploy/aws", dir)})
	calls := strings.ReplaceAll(toJSON(w.t, object{name: block}), "${", "$${")
	w.write(name+".tf.json", fmt.Sprintf(`{"module": %s, "output": {%q: {"value": "${module.%[2]s}"}}}`, calls, name))
}

// A message is a line of a plan's or an apply's -json.
type message struct {
	Type       string
	Diagnostic struct {
		Severity, Summary, Detail string
		Range                     struct{ Filename string }
	}
	Change struct {
		Action   string
		Resource struct{ Addr string }
	}
}

// An outcome is what a plan or an apply said.
type outcome struct {
	errors  []string // each is FILE: TEXT, in one line
	changes []string // each is ACTION ADDRESS
}

func (w *workspace) tofu(args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := peers.Command(w.t, peers.Tool(w.t, "tofu"), args...)
	cmd.Dir, cmd.Env, cmd.Stderr = w.dir, w.env, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("tofu %s: %w\n%s", args[0], err, &stderr)
	}
	return out, err
}

// try runs a plan, an apply or a destroy.
func (w *workspace) try(args ...string) (o outcome) {
	w.t.Helper()
	_, err := w.tofu("get", "-no-color")
	must.Pass(w.t, err)
	out, err := w.tofu(append(args, "-json", "-parallelism=100")...)
	for line := range bytes.Lines(out) {
		switch m := fromJSON[message](w.t, string(line)); {
		case m.Diagnostic.Severity == "error":
			text := m.Diagnostic.Range.Filename + ": " + m.Diagnostic.Summary + ": " + m.Diagnostic.Detail
			o.errors = append(o.errors, strings.Join(strings.Fields(text), " "))
		case m.Type == "planned_change" && m.Change.Action != "read":
			o.changes = append(o.changes, m.Change.Action+" "+m.Change.Resource.Addr)
		}
	}
	if len(o.errors) == 0 {
		must.Pass(w.t, err)
	}
	return o
}

// do is try for a run that must succeed. It returns the changes.
func (w *workspace) do(args ...string) []string {
	w.t.Helper()
	o := w.try(args...)
	if len(o.errors) > 0 {
		w.t.Fatalf("tofu %s:\n%s", args[0], strings.Join(o.errors, "\n"))
	}
	return o.changes
}

// output returns the outputs of a call, as of the last apply.
func output[T any](w *workspace, name string) T {
	w.t.Helper()
	state := fromJSON[struct {
		Outputs map[string]struct{ Value json.RawMessage }
	}](w.t, w.state())
	return fromJSON[T](w.t, string(state.Outputs[name].Value))
}

// remembered returns the attributes of each resource of a type in the state, which must have one.
func (w *workspace) remembered(kind string) (all []object) {
	w.t.Helper()
	type resource struct {
		Type      string
		Instances []struct{ Attributes object }
	}
	for _, r := range fromJSON[struct{ Resources []resource }](w.t, w.state()).Resources {
		for _, instance := range r.Instances {
			if r.Type == kind {
				all = append(all, instance.Attributes)
			}
		}
	}
	if len(all) == 0 {
		w.t.Fatalf("the state has no %s", kind)
	}
	return all
}

func (w *workspace) state() string { return must.Read(w.t, filepath.Join(w.dir, "terraform.tfstate")) }
