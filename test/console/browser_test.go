package console

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// A browser is a Chromium with one tab at a time.
type browser struct {
	commands *json.Encoder
	answers  *json.Decoder
}

func startBrowser(t *testing.T) *browser {
	cmd := peers.Node(t, "driver.js", peers.Tool(t, "chromium"))
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	must.Pass(t, err)
	stdout, err := cmd.StdoutPipe()
	must.Pass(t, err)
	cmd.Cancel = stdin.Close // so that it closes Chromium, and deletes its profile
	must.Pass(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &browser{json.NewEncoder(stdin), json.NewDecoder(stdout)}
}

type tab struct {
	*browser
	t      *testing.T
	origin string
	// tolerated is what the browser's own complaints may contain.
	tolerated []string
}

// open returns a tab for a console. Whatever a test does there, the page must only
// read, only from its origin, and log no error.
func (b *browser) open(t *testing.T, origin string, options map[string]any) *tab {
	p := &tab{browser: b, t: t, origin: origin}
	p.do("open", options)
	t.Cleanup(func() {
		seen := p.seen()
		for _, request := range seen.Requests {
			if !strings.HasPrefix(request, "GET "+origin+"/") {
				t.Errorf("the page sent %s", request)
			}
		}
		for _, message := range seen.Errors {
			if !slices.ContainsFunc(p.tolerated, func(text string) bool { return strings.Contains(message, text) }) {
				t.Errorf("the browser logged: %s", message)
			}
		}
		p.do("goto", "about:blank") // before the broker goes
	})
	return p
}

func ask[T any](p *tab, command ...any) T {
	p.t.Helper()
	var answer struct {
		Value T
		Error string
	}
	must.Pass(p.t, p.commands.Encode(command))
	must.Pass(p.t, p.answers.Decode(&answer))
	if answer.Error != "" {
		p.t.Fatalf("%v: %s", command, answer.Error)
	}
	return answer.Value
}

func (p *tab) do(command ...any) { p.t.Helper(); ask[any](p, command...) }

type traffic struct {
	Requests, Errors []string
	// Largest is the size of the largest answer.
	Largest int
}

func (p *tab) seen() traffic { return ask[traffic](p, "seen") }

func (p *tab) visit(route string) { p.t.Helper(); p.do("goto", p.origin+"/#/"+route) }

// texts returns what a screen reader says of each element that matches.
func (p *tab) texts(selector string) []string { return ask[[]string](p, "texts", selector) }

// shows waits until the elements that match have all the texts, however those are spaced.
func (p *tab) shows(selector string, wants ...string) {
	p.t.Helper()
	firnproc.Eventually(p.t, func() error {
		got := strings.Join(strings.Fields(strings.Join(p.texts(selector), " ")), " ")
		for _, want := range wants {
			if !strings.Contains(got, want) {
				return fmt.Errorf("%s does not show %q, but %.2000q", selector, want, got)
			}
		}
		return nil
	})
}

// holds checks an expression of JavaScript.
func (p *tab) holds(expression string) {
	p.t.Helper()
	if !ask[bool](p, "evaluate", expression) {
		p.t.Errorf("%s is false at %s", expression, ask[string](p, "evaluate", "location.hash"))
	}
}

// tabTo presses Tab until the focus is on something with a text.
func (p *tab) tabTo(text string) {
	p.t.Helper()
	for range 30 {
		if p.do("press", "Tab"); slices.Contains(p.texts(":focus"), text) {
			return
		}
	}
	p.t.Fatalf("Tab does not reach %q", text)
}
