package deploy

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

// A network stands for the names and addresses of a deployment.
type network struct {
	t     *testing.T
	hosts map[string]*host
}

func newNetwork(t *testing.T) *network { return &network{t, map[string]*host{}} }

// A host is a container, a pod or a machine. Each of its ports is one on loopback.
type host struct {
	*network
	ports  map[int]string
	open   map[int]bool      // those that it binds on every interface
	mounts map[string]string // a real directory for each of its own
	env    map[string]string
}

// add returns a new host, to which the names lead from now on.
func (n *network) add(names ...string) *host {
	h := &host{network: n, ports: map[int]string{}, open: map[int]bool{}, mounts: map[string]string{}, env: map[string]string{}}
	for _, name := range names {
		n.hosts[name] = h
	}
	return h
}

// serve has a name and a port lead to a server that is running.
func (n *network) serve(name string, port int, url string) {
	n.add(name).ports[port] = strings.TrimPrefix(url, "http://")
}

func (h *host) addr(port int) string {
	if h.ports[port] == "" {
		h.ports[port] = firnproc.ReserveAddr(h.t)
	}
	return h.ports[port]
}

// reach is addr for those on other hosts.
func (h *host) reach(port int) string {
	h.t.Helper()
	if !h.open[port] {
		h.t.Fatalf("port %d is wanted from outside, and only %v are bound there", port, h.open)
	}
	return h.addr(port)
}

var (
	anAddress = regexp.MustCompile(`(\[[0-9a-f.:]+]|[\w.-]*):(\d{4,5})\b`)
	aPath     = regexp.MustCompile(`(?m)(^|=)/(etc|var|data)\b[\w./-]*`)
)

// localize maps the addresses and paths in a text. A name that leads nowhere fails the
// test, and so does a path that is in no mount.
func (h *host) localize(text string) string {
	h.t.Helper()
	text = aPath.ReplaceAllStringFunc(text, func(match string) string {
		start := strings.IndexByte(match, '/')
		return match[:start] + h.path(match[start:])
	})
	return anAddress.ReplaceAllStringFunc(text, func(match string) string {
		parts := anAddress.FindStringSubmatch(match)
		name := strings.Trim(parts[1], "[]")
		port, _ := strconv.Atoi(parts[2])
		target := h
		switch name {
		case "", "0.0.0.0":
			h.open[port] = true
		case "127.0.0.1":
		default:
			if target = h.hosts[name]; target == nil {
				h.t.Fatalf("nothing is named %s, in %s", name, text)
			}
		}
		if name != parts[1] {
			return strings.Replace(target.addr(port), "127.0.0.1", "[127.0.0.1]", 1)
		}
		return target.addr(port)
	})
}

func (h *host) path(own string) string {
	h.t.Helper()
	for _, mount := range slices.Backward(slices.Sorted(maps.Keys(h.mounts))) { // the innermost first
		if rest, ok := strings.CutPrefix(own+"/", mount+"/"); ok {
			return filepath.Join(h.mounts[mount], rest)
		}
	}
	h.t.Fatalf("%s is in none of the mounts %v", own, h.mounts)
	return ""
}

// write puts a file on the host.
func (h *host) write(own, text string) {
	h.t.Helper()
	must.Pass(h.t, os.WriteFile(h.path(own), []byte(text), 0o600))
}
