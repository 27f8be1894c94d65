package deploy

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// A service is as docker-compose config prints it.
type service struct {
	Build               *struct{ Context, Dockerfile string }
	Image               string
	Entrypoint, Command []string
	Environment         map[string]string
	DependsOn           map[string]struct{ Condition string } `json:"depends_on"`
	Healthcheck         struct{ Test []string }
	Volumes             []struct{ Source, Target string }
	StopGracePeriod     string `json:"stop_grace_period"`
	Ports               []struct {
		HostIP    string `json:"host_ip"`
		Published string
		Target    int
	}
}

// A project stands for Docker, running one compose file.
type project struct {
	*network
	services map[string]service
	image    image
	volumes  map[string]string
	running  map[string]*process
	// outside is the machine that runs Docker, which has the published ports.
	outside *host
}

func readProject(t *testing.T, file string) *project {
	dir := filepath.Join(root, "deploy/compose")
	watch(t, dir)
	cmd := peers.Command(t, peers.Tool(t, "docker-compose"), "--file", filepath.Join(dir, file), "config", "--format", "json")
	cmd.Env = []string{"HOME=" + t.TempDir(), "DOCKER_HOST=unix://" + filepath.Join(t.TempDir(), "none")}
	text, err := output(cmd)
	must.Pass(t, err)
	var config struct{ Services map[string]service }
	must.Pass(t, json.Unmarshal([]byte(text), &config))

	p := &project{network: newNetwork(t), services: config.Services, image: readImage(t), volumes: map[string]string{}, running: map[string]*process{}}
	p.outside = p.add()
	for name := range p.services {
		p.add(name)
	}
	return p
}

// up returns once every service is healthy, or has done its job.
func (p *project) up() {
	for _, name := range slices.Sorted(maps.Keys(p.services)) {
		p.start(name)
	}
	for name, s := range p.services {
		if s.Build != nil {
			p.running[name].await(p.hosts[name].check(p.image.words("HEALTHCHECK")))
		}
		for _, port := range s.Ports {
			published, _ := strconv.Atoi(port.Published)
			p.outside.ports[published] = p.hosts[name].reach(port.Target)
		}
	}
}

func (p *project) start(name string) {
	if p.running[name] != nil {
		return
	}
	s, h := p.services[name], p.hosts[name]
	for other, dependency := range s.DependsOn {
		switch p.start(other); dependency.Condition {
		case "service_healthy":
			p.running[other].await(p.hosts[other].check(p.services[other].Healthcheck.Test[1:]))
		case "service_completed_successfully":
			p.running[other].expectExit(0)
		}
	}
	if s.Build != nil {
		p.image.unpack(h)
	}
	maps.Copy(h.env, s.Environment)
	for _, v := range s.Volumes {
		if p.volumes[v.Source] == "" {
			p.volumes[v.Source] = p.t.TempDir()
		}
		h.mounts[v.Target] = p.volumes[v.Source]
	}
	if s.Build != nil {
		p.running[name] = p.image.run(h, s.Command...)
	} else {
		p.running[name] = h.start(append(s.Entrypoint, s.Command...)...)
	}
}

// replaceBrokers stops them, loses their volumes, and brings the project up again.
func (p *project) replaceBrokers() {
	for name, s := range p.services {
		if s.Build != nil {
			p.running[name].stop()
			must.Pass(p.t, os.RemoveAll(p.volumes[s.Volumes[0].Source]))
			delete(p.running, name)
		}
	}
	delete(p.running, "bucket")
	p.up()
}

const adminLogin = " --user admin"

func TestComposeRunsOneBrokerOnMinIO(t *testing.T) {
	t.Parallel()
	p := readProject(t, "single.yaml")
	p.up()
	p.outside.do("ada:outside\n", "firn produce greetings -K :")
	p.add().do("grace:network\n", "firn produce greetings -K : --brokers firn:19092")
	p.hosts["firn"].do("edsger:inside\n", "firn produce greetings -K :")

	p.outside.expectRefused("firn erase --topic greetings --key ada", "wants a login")
	p.outside.env["FIRN_PASSWORD"] = "firn-local"
	p.outside.do("", "firn erase --topic greetings --key grace --wait"+adminLogin)
	p.hosts["firn"].do("", "firn compact greetings"+adminLogin)

	console, err := request{url: "http://" + p.outside.addr(9192), user: "admin", password: "firn-local"}.send(t)
	must.Pass(t, err)
	expectIn(t, console, "<html")

	p.replaceBrokers()
	p.outside.expectRecords("", "outside", "inside")
}

func TestComposeRunsThreeBrokersThatSurviveTheLossOfOne(t *testing.T) {
	t.Parallel()
	p := readProject(t, "cluster.yaml")
	p.up()
	p.outside.do("outside\n", "firn produce greetings --brokers 127.0.0.1:9094")
	p.hosts["firn-2"].do("inside\n", "firn produce greetings")
	p.outside.env["FIRN_PASSWORD"] = "firn-local"
	for _, port := range []string{"9192", "9193", "9194"} {
		status := p.outside.do("", "firn status --admin 127.0.0.1:"+port+adminLogin)
		expectIn(t, status, "1 "+p.hosts["firn-1"].reach(19092), "2 "+p.hosts["firn-2"].reach(19092), "3 "+p.hosts["firn-3"].reach(19092))
	}

	p.running["firn-1"].kill()
	p.outside.do("after\n", "firn produce greetings --brokers 127.0.0.1:9093 --timeout 2m")
	p.add().expectRecords("--brokers firn-3:19092", "outside", "inside", "after")
}

// On loopback every port reaches every other, so these would pass unseen in a run.
func TestComposeIsPrivatePinnedAndAdvertisesWhatClientsCanReach(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"single.yaml", "cluster.yaml"} {
		for name, s := range readProject(t, file).services {
			for _, port := range s.Ports {
				if port.HostIP != "127.0.0.1" {
					t.Errorf("%s publishes %+v to the network", name, port)
				}
			}
			if s.Build == nil {
				if !regexp.MustCompile(`:\D*\d`).MatchString(s.Image) {
					t.Errorf("%s has no version", s.Image)
				}
				continue
			}
			must.Read(t, s.Build.Context, s.Build.Dockerfile)
			if grace, _ := time.ParseDuration(s.StopGracePeriod); grace < 5*time.Minute {
				t.Errorf("%s has %v for its last upload", name, grace)
			}
			kafka := s.Ports[0]
			expectIn(t, strings.Join(s.Command, " "),
				"=listeners=HOST://:"+strconv.Itoa(kafka.Target)+",",
				"=advertised.listeners=HOST://127.0.0.1:"+kafka.Published+",NETWORK://"+name+":19092")
		}
	}
}
