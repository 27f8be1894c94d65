package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	chart     = root + "/deploy/helm/firn"
	namespace = "streams"

	// leastValues has those that are required, and no other.
	leastValues = `
image: {repository: registry.example/firn, tag: "1.0"}
bucket: {url: "s3://my-bucket/firn", region: us-east-1}
auth: {secretName: firn-admin}
tls: {secretName: firn-tls}`
	threeBrokers = `{replicas: 3, etcd: {endpoints: ["http://etcd.example:2379"]}}`
)

// helm runs a command line with files of values, of which later ones win. It has no cluster to ask.
func helm(t *testing.T, line string, values ...string) (string, error) {
	t.Helper()
	cmd, home := peers.Command(t, peers.Tool(t, "helm"), append(strings.Fields(line), chart, "--namespace", namespace)...), t.TempDir()
	watch(t, chart)
	for i, text := range values {
		file := filepath.Join(home, fmt.Sprint(i, ".yaml"))
		must.Pass(t, os.WriteFile(file, []byte(text), 0o600))
		cmd.Args = append(cmd.Args, "--values", file)
	}
	cmd.Env = []string{"HOME=" + home, "HELM_KUBEAPISERVER=https://" + firnproc.ReserveAddr(t)}
	return output(cmd)
}

// A node is a part of a manifest. What it lacks is empty.
type node struct{ value any }

// at follows keys, with spaces between.
func (n node) at(path string) node {
	for key := range strings.FieldsSeq(path) {
		fields, _ := n.value.(map[string]any)
		n = node{fields[key]}
	}
	return n
}

func (n node) text(path string) string {
	if value := n.at(path).value; value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

func (n node) number(path string) int {
	number, _ := n.at(path).value.(float64)
	return int(number)
}

func (n node) list(path string) (items []node) {
	values, _ := n.at(path).value.([]any)
	for _, value := range values {
		items = append(items, node{value})
	}
	return items
}

// named returns the item of a list that has a name.
func (n node) named(path, name string) node {
	for _, item := range n.list(path) {
		if item.text("name") == name {
			return item
		}
	}
	return node{}
}

// selects reports whether n, a selector, matches some labels.
func (n node) selects(labels node) bool {
	wanted, _ := n.value.(map[string]any)
	for name, value := range wanted {
		if labels.at(name).value != value {
			return false
		}
	}
	return len(wanted) > 0
}

// A release has the rendered objects, by KIND/NAME.
type release map[string]node

// render lays values over leastValues, for a release named firn.
func render(t *testing.T, values ...string) release {
	t.Helper()
	return renderAs(t, "firn", values...)
}

func renderAs(t *testing.T, name string, values ...string) release {
	t.Helper()
	text, err := helm(t, "template "+name, append([]string{leastValues}, values...)...)
	must.Pass(t, err)
	r := release{}
	for document := range strings.SplitSeq(text, "\n---\n") {
		var object node
		must.Pass(t, yaml.UnmarshalStrict([]byte(document), &object.value))
		r[object.text("kind")+"/"+object.text("metadata name")] = object
	}
	return r
}

func (r release) statefulSet() node { return r["StatefulSet/firn"].at("spec") }
func (r release) pod() node         { return r.statefulSet().at("template spec") }
func (r release) container() node   { return r.pod().named("containers", "firn") }
