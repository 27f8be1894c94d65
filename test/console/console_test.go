package console

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firnlog/firn/internal/testkit/certs"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

func TestConsole(t *testing.T) {
	chromium := startBrowser(t)
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *browser)
	}{
		{"EveryPage", everyPageShowsTheClusterInBothThemesAndOnAPhone},
		{"Markup", markupInNamesStaysText},
		{"Compaction", thePictureChangesAsATopicIsCompacted},
		{"Polling", aHiddenOrPausedPageAsksNothingAndAnAbsentBrokerIsNamed},
		{"Login", itWorksBehindTLSAndALoginAndShowsWhatTheACLsAllow},
		{"TenThousandPartitions", tenThousandPartitionsCanBeBrowsedByKeyboard},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(t, chromium) })
	}
}

func markupInNamesStaysText(t *testing.T, chromium *browser) {
	const group, client = `<img src=x onerror="document.title='run'">&amp;#/?a=%zz`, `</td><script>document.title='run'</script><b>bold`
	b := firnproc.Start(t, firnproc.Options{Settings: []string{noDelay}})
	b.CreateTopic("t", 1)
	commit(t, b, group, "t", 0)
	commit(t, b, "\xff\u202e"+strings.Repeat("W", 30_000), "t", 0)
	join(b, group, client, "t")

	p := chromium.open(t, "http://"+b.Admin, nil)
	inert := func() {
		t.Helper()
		p.holds(`document.querySelector('main img, main script, main b') === null && document.title.endsWith('Firn')`)
		p.holds("document.documentElement.scrollWidth <= innerWidth")
	}
	for _, route := range []string{"", "topics?name=t", "groups"} {
		p.visit(route)
		p.shows("#view", group, `\xff\u202eWWW`)
		inert()
	}
	p.do("click", "text=onerror")
	p.shows("h1", group)
	p.shows("#view", client+" ")
	inert()
	p.visit("groups")
	p.do("click", "text=WWW")
	p.shows("#view", "t-0 0 0 0")
	inert()

	// A link's own markup comes back in the broker's refusal.
	p.tolerated = []string{"404", "TrustedHTML", "Content Security Policy"}
	p.visit("groups?name=<b>nobody")
	p.shows("#notice", `No group "<b>nobody"`)
	inert()

	// The policy would stop a mistake in the console's own code.
	p.holds(`(() => { try { document.body.innerHTML = '<b>' } catch { return true } return false })()`)
	p.holds(fmt.Sprintf(`fetch('http://%s/', {mode: 'no-cors'}).then(() => false, () => true)`, strings.Replace(b.Admin, "127.0.0.1", "localhost", 1)))
	if errors := strings.Join(p.seen().Errors, "\n"); !strings.Contains(errors, "connect-src") {
		t.Errorf("the policy did not stop a request to another origin: %s", errors)
	}
}

func thePictureChangesAsATopicIsCompacted(t *testing.T, chromium *browser) {
	b := firnproc.Start(t, firnproc.Options{Bucket: "file://" + t.TempDir()})
	b.CreateTopic("t", 1, "cleanup.policy=compact", "min.compaction.lag.ms=3600000")
	p := chromium.open(t, "http://"+b.Admin, nil)
	p.visit("topics?name=t")
	p.shows(".log", "No records")
	p.tabTo("t-0")
	filled := func(state string, percent int) {
		t.Helper()
		p.holds(fmt.Sprintf(`(block => Math.abs(block.offsetHeight - block.parentNode.offsetHeight * %d / 100) <= 1)(document.querySelector('.block .%s'))`, percent, state))
	}

	write(t, b, "t", 0, 40, 1)
	p.shows(".log", "Head: offsets 0–39, 40 records. On the disk from 0.")
	filled("head", 100)
	b.Do("", "compact", "t") // which may only upload them yet
	p.shows(".log", "Dirty: offsets 0–39, 40 records. On the disk from 0.")
	p.shows(".rail", "bucket", "disk")
	filled("dirty", 100)
	b.Do("", "topic", "alter", "t", "--delete-config", "min.compaction.lag.ms")
	p.shows(".log", "Compacted: offsets 0–39, 1 record. Not on the disk.")
	filled("compacted", 5)
	p.holds(`document.querySelector('.rail.disk') === null`)
	p.shows(":focus", "t-0")
}

func aHiddenOrPausedPageAsksNothingAndAnAbsentBrokerIsNamed(t *testing.T, chromium *browser) {
	b := firnproc.Start(t, firnproc.Options{})
	b.CreateTopic("first", 1)
	p := chromium.open(t, "http://"+b.Admin, nil)
	p.visit("topics")
	p.shows("#view", "first")
	asksNothing := func() {
		t.Helper()
		before := ask[int](p, "evaluate", "fetches")
		p.do("pass", 120_000)
		p.holds(fmt.Sprint("fetches === ", before))
	}
	// A headless tab is never hidden, so the page is told that it is.
	hide := func(hidden bool) {
		p.do("evaluate", fmt.Sprintf(`Object.defineProperty(document, 'hidden', {value: %t, configurable: true}); document.dispatchEvent(new Event('visibilitychange'))`, hidden))
	}

	hide(true)
	b.CreateTopic("second", 1)
	asksNothing()
	hide(false)
	p.shows("#view", "second")

	p.do("click", "#pause")
	p.shows("#pulse", "Paused")
	asksNothing()
	p.do("click", "#pause")
	p.shows("#pulse", "Live")

	p.tolerated = []string{"net::ERR_", "503"}
	b.Stop()
	p.shows("#notice", "The broker does not answer. This page is as it was at")
	p.shows("#view.stale", "second")
	b.Start()
	b.CreateTopic("third", 1)
	p.shows("#view:not(.stale)", "third")
	p.holds(`document.getElementById('notice').hidden`)

	p.do("click", "text=Dark theme")
	p.do("goto", p.origin+"/")
	p.shows("#theme", "Light theme")
	p.holds(`getComputedStyle(document.documentElement).colorScheme === 'dark'`)
}

func itWorksBehindTLSAndALoginAndShowsWhatTheACLsAllow(t *testing.T, chromium *browser) {
	const password = "a password for the test"
	ca, addr := certs.New(t), firnproc.ReserveAddr(t)
	b := firnproc.Start(t, firnproc.Options{
		Addr: addr, TLS: ca.Client(nil), User: "admin", Password: password,
		Env: []string{"FIRN_SUPERUSER_PASSWORD=" + password, "FIRN_USER=admin", "FIRN_PASSWORD=" + password, "FIRN_TLS_CA=" + ca.File},
		Settings: []string{
			"listeners=SASL_SSL://" + addr, "ssl.keystore.type=PEM", "ssl.keystore.location=" + ca.Issue("broker").Keystore,
			"superuser.name=admin", "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		},
	})
	for _, name := range []string{"open", "hidden"} {
		b.CreateTopic(name, 1)
		commit(t, b, name+"-group", name, 0)
	}
	admin := kadm.NewClient(b.Client())
	_, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "ada", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}})
	must.Pass(t, err)
	_, err = admin.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:ada").Topics("open").Groups("open-group").Operations(kadm.OpDescribe).ResourcePatternType(kadm.ACLPatternLiteral))
	must.Pass(t, err)
	as := func(t *testing.T, user, password string) *tab {
		return chromium.open(t, "https://"+b.Admin, map[string]any{"httpCredentials": map[string]string{"username": user, "password": password}})
	}

	t.Run("Stranger", func(t *testing.T) {
		p := as(t, "ada", "wrong")
		p.tolerated = []string{"401"}
		if status := ask[int](p, "goto", p.origin+"/"); status != http.StatusUnauthorized {
			t.Errorf("the page's status is %d", status)
		}
	})
	t.Run("Superuser", func(t *testing.T) {
		p := as(t, "admin", password)
		p.visit("")
		p.shows("#view", "Node 1, controller", "hidden-0", "hidden-group")
	})
	t.Run("User", func(t *testing.T) {
		p := as(t, "ada", password)
		p.tolerated = []string{"403"}
		p.visit("")
		p.shows("#view", "need DESCRIBE on the cluster", "open-0", "open-group")
		p.holds(`!document.body.innerText.includes('hidden')`)
		p.visit("topics?name=hidden")
		p.shows("#notice", "User:ada lacks DESCRIBE")
	})
}

func tenThousandPartitionsCanBeBrowsedByKeyboard(t *testing.T, chromium *browser) {
	b := firnproc.Start(t, firnproc.Options{DataDir: peers.QuickDir(t)})
	b.Do("", "topic", "create", "wide", "--partitions", "10000", "--timeout", firnproc.Patience.String())
	write(t, b, "wide", 7777, 3, 1)
	p := chromium.open(t, "http://"+b.Admin, nil)
	p.visit("")
	p.shows("#view", "Partitions 10,000", "No problems")

	p.tabTo("Partitions")
	p.do("press", "Enter")
	p.shows(".pager span", "1–50 of 10,000")
	p.tabTo("Next")
	p.do("press", "Enter")
	p.shows("tbody", "wide-50 ")
	p.do("press", "Enter") // the focus has stayed
	p.shows("tbody", "wide-100 ")
	p.tabTo("Last")
	p.do("press", "Enter")
	p.shows("tbody", "wide-9999 ")
	p.holds(`document.querySelectorAll('*').length < 1000`)

	p.do("press", "/")
	p.do("type", "-7777")
	p.shows("h2", "1 partition")
	p.tabTo("wide-7777")
	p.do("press", "Enter")
	p.shows(".large .log", "Head: offsets 0–2, 3 records.")
	if largest := p.seen().Largest; largest > 32<<10 {
		t.Errorf("an answer has %d bytes", largest)
	}
	if out := b.Do("", "status", "wide"); strings.Count(out, "\n") > 60 || !strings.Contains(out, "9960 more partitions") {
		t.Errorf("firn status printed:\n%.4000s", out)
	}
}
