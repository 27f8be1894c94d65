package deploy

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
)

// A kubernetes does for a release what the controllers, the DNS and the kubelet would.
type kubernetes struct {
	*network
	release release
	secrets map[string]map[string]string
	claims  map[string]string // a directory for each
	// staleDNS has the name of each new pod lead to nothing.
	staleDNS bool
	made     int
}

func newKubernetes(t *testing.T) *kubernetes {
	return &kubernetes{network: newNetwork(t), secrets: map[string]map[string]string{}, claims: map[string]string{}}
}

type pod struct {
	*host
	*process
	ip        string
	container node
}

// run makes the pod of an ordinal, at a new address, and starts it.
func (k *kubernetes) run(ordinal int) *pod {
	k.made++
	name, set := fmt.Sprint("firn-", ordinal), k.release.statefulSet()
	p := &pod{ip: fmt.Sprint("10.0.0.", k.made), container: k.release.container()}
	p.host = k.add(p.ip)
	if service := k.release["Service/"+set.text("serviceName")].at("spec"); service.text("clusterIP") == "None" &&
		service.at("selector").selects(set.at("template metadata labels")) {
		hostname := fmt.Sprintf("%s.%s.%s.svc.cluster.local", name, set.text("serviceName"), namespace)
		if k.hosts[hostname] = p.host; k.staleDNS {
			k.add(hostname)
		}
	}

	img := readImage(k.t)
	img.unpack(p.host)
	for _, mount := range p.container.list("volumeMounts") {
		p.mounts[mount.text("mountPath")] = k.volume(name, mount.text("name"))
	}
	declared := k.variables(p.container, map[string]string{
		"metadata.name": name, "status.podIP": p.ip,
		"metadata.labels['apps.kubernetes.io/pod-index']": strconv.Itoa(ordinal),
	})
	for name, value := range declared {
		p.env[name] = value
	}
	var args []string
	for _, arg := range p.container.list("args") {
		args = append(args, expand(arg.value.(string), declared))
	}
	p.process = img.run(p.host, args...)
	return p
}

func (k *kubernetes) variables(container node, fields map[string]string) map[string]string {
	all := map[string]string{}
	for _, v := range container.list("env") {
		value := expand(v.text("value"), all) + fields[v.text("valueFrom fieldRef fieldPath")]
		if ref := v.at("valueFrom secretKeyRef"); ref.value != nil {
			value = k.secret(ref)
		}
		all[v.text("name")] = value
	}
	return all
}

// expand replaces $(NAME), if that is known, and takes $$ for $.
func expand(text string, variables map[string]string) string {
	return regexp.MustCompile(`\$\$|\$\([^)]*\)`).ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, known := variables[match[2:len(match)-1]]; known {
			return value
		}
		return match
	})
}

// secret returns what a name and a key refer to.
func (k *kubernetes) secret(ref node) string {
	k.t.Helper()
	value, found := k.secrets[ref.text("name")][ref.text("key")]
	if !found {
		k.t.Fatalf("there is no secret %v", ref.value)
	}
	return value
}

func (k *kubernetes) volume(pod, name string) string {
	for _, claim := range k.release.statefulSet().list("volumeClaimTemplates") {
		if claim.text("metadata name") != name {
			continue
		}
		if k.claims[pod] == "" {
			k.claims[pod] = k.t.TempDir()
			must.Pass(k.t, os.Mkdir(filepath.Join(k.claims[pod], "lost+found"), 0o700))
		}
		return k.claims[pod]
	}
	dir, secret := k.t.TempDir(), k.release.pod().named("volumes", name).at("secret")
	if k.secrets[secret.text("secretName")] == nil {
		k.t.Fatalf("the volume %s is %v, and there is no such secret", name, secret.value)
	}
	for key, value := range k.secrets[secret.text("secretName")] {
		must.Pass(k.t, os.WriteFile(filepath.Join(dir, key), []byte(value), os.FileMode(secret.number("defaultMode"))))
	}
	return dir
}

// port returns the address of a port that the container names.
func (p *pod) port(name string) string {
	return p.reach(p.container.named("ports", name).number("containerPort"))
}

// ready returns once all three probes pass. The kubelet checks no certificate.
func (p *pod) ready() *pod {
	p.host.t.Helper()
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		get := p.container.at(probe + " httpGet")
		r := request{
			url:  strings.ToLower(get.text("scheme")) + "://" + p.port(get.text("port")) + get.text("path"),
			host: p.ip, tls: &tls.Config{InsecureSkipVerify: true},
		}
		p.await(func() error { _, err := r.send(p.host.t); return err })
	}
	return p
}

// bootstrap returns the address that clients start at, which it leads to a pod.
func (k *kubernetes) bootstrap(p *pod) string {
	port := k.release["Service/firn"].named("spec ports", "kafka")
	name := "firn." + namespace + ".svc.cluster.local"
	k.serve(name, port.number("port"), p.port(port.text("targetPort")))
	return name + ":" + port.text("port")
}
