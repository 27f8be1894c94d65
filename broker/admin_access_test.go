package broker

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/console"
	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/testkit/certs"
)

// A browser calls the admin port over TLS, as a user if it has one.
type browser struct {
	broker         *testBroker
	secure         *tls.Config
	user, password string
}

func (w browser) get(path string) page { return w.call(http.MethodGet, path, "") }

func (w browser) call(method, path, body string) page {
	t := w.broker.t
	t.Helper()
	req, err := http.NewRequestWithContext(patient(t), method, w.broker.adminURL()+path, strings.NewReader(body))
	expectEqual(t, "error", err, nil)
	if w.user != "" {
		req.SetBasicAuth(w.user, w.password)
	}
	resp, err := (&http.Transport{TLSClientConfig: w.secure, DisableKeepAlives: true}).RoundTrip(req)
	expectEqual(t, "error", err, nil)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	expectEqual(t, "error", err, nil)
	return page{resp.StatusCode, string(text)}
}

const eraseBody = `{"topics":["t"],"keys":["aw=="]}`

func (w browser) erase() (receipt erasure.Receipt) {
	w.broker.t.Helper()
	p := w.call(http.MethodPost, adminapi.ErasuresPath, eraseBody)
	expectEqual(w.broker.t, p.body, p.status, http.StatusAccepted)
	expectEqual(w.broker.t, "error", json.Unmarshal([]byte(p.body), &receipt), nil)
	return receipt
}

// loginOnly stands for the operation of a route that any user may have.
const loginOnly = auth.IdempotentWrite + 1

// adminRoutes has the one permission that each route needs, and its status then.
var adminRoutes = map[string]struct {
	op     auth.Operation // 0 for a route that is open
	on     auth.Resource
	status int
}{
	"GET /healthz":                        {status: 200},
	"GET /readyz":                         {status: 200},
	"GET /metrics":                        {auth.Describe, auth.Cluster, 200},
	"GET " + adminapi.StatusPath:          {auth.Describe, auth.Cluster, 200},
	adminapi.CompactPattern:               {auth.Alter, auth.Topic("t"), 200},
	"POST " + adminapi.ErasuresPath:       {auth.Delete, auth.Topic("t"), 202},
	"POST " + adminapi.DryRunPath:         {auth.Delete, auth.Topic("t"), 200},
	"GET " + adminapi.ErasuresPath:        {auth.Describe, auth.Topic("t"), 200},
	"GET " + adminapi.ErasurePath("{id}"): {auth.Describe, auth.Topic("t"), 200},
	adminapi.WriteOffPattern:              {auth.Alter, auth.Cluster, 409}, // there is nothing to write off
	"GET " + adminapi.OverviewPath:        {auth.Describe, auth.Cluster, 200},
	"GET " + adminapi.TopicsPath:          {auth.Describe, auth.Topic("t"), 200},
	"GET " + adminapi.PartitionsPath:      {auth.Describe, auth.Topic("t"), 200},
	"GET " + adminapi.SummariesPath:       {auth.Describe, auth.Topic("t"), 200},
	console.PagePattern:                   {op: loginOnly, status: 200},
	console.AssetPattern:                  {op: loginOnly, status: 200},
	"GET " + adminapi.GroupsPath:          {auth.Describe, auth.Group("g"), 200},
	"GET " + adminapi.GroupPath:           {auth.Describe, auth.Group("g"), 200},
}

// timeless returns a JSON answer without the broker's clock.
func (p page) timeless() page {
	return page{p.status, regexp.MustCompile(`"now":\d+,|\n`).ReplaceAllString(p.body, "")}
}

// withheld has the answers of the routes that leave out what may not be seen, where others refuse.
var withheld = map[string]page{
	"GET " + adminapi.SummariesPath:  {200, `{"erasures":[]}`},
	"GET " + adminapi.TopicsPath:     {200, `{"total":0,"topics":[]}`},
	"GET " + adminapi.PartitionsPath: {200, `{"total":0,"partitions":[]}`},
	"GET " + adminapi.ErasuresPath:   {200, `{"erasures":[]}`},
	"GET " + adminapi.GroupsPath:     {200, `{"total":0,"groups":[]}`},
	"GET " + adminapi.GroupPath:      {404, `{"error":"no group \"g\", or no DESCRIBE on it"}`},
}

func TestEveryAdminRouteAsAnAnonymousAnUnauthorizedAndAnAuthorizedUser(t *testing.T) {
	for _, listener := range []string{"SASL_SSL", "SSL"} {
		t.Run(listener, func(t *testing.T) {
			ca := certs.New(t)
			b := start(t, secured(ca, withACLs, "admin.listener.name="+listener, `ssl.principal.mapping.rules=RULE:CN=(.*)/$1/`)...)
			expectEqual(t, "routes", slices.Sorted(slices.Values(b.admin.Patterns())), slices.Sorted(maps.Keys(adminRoutes)))
			admin := b.as("admin", adminPassword)
			admin.create("t", 1)
			admin.commit("g", "t", 0)
			user := func(name string) browser {
				if listener == "SSL" {
					return browser{broker: b, secure: ca.Client(ca.Issue(name))}
				}
				expectCode(t, admin.setUser(name, "pw", 1), nil)
				return browser{b, ca.Client(nil), name, "pw"}
			}
			admin.allow("User:officer", auth.Delete, auth.Topic("t"))
			officer := user("officer")
			id := officer.erase().ID
			root := browser{b, ca.Client(nil), "admin", adminPassword}
			if listener == "SSL" {
				root = user("admin")
			}
			eventually(t, "every coordinator has loaded", func() bool { return !strings.Contains(root.get(adminapi.GroupsPath).body, "incomplete") })
			strangers := []browser{{broker: b, secure: ca.Client(nil)}, {b, ca.Client(nil), "officer", "wrong"}}

			for i, pattern := range b.admin.Patterns() {
				route, name := adminRoutes[pattern], fmt.Sprint("user", i)
				method, path, _ := strings.Cut(strings.NewReplacer("{topic}", "t", "{id}", id, "{node}", "1", "{$}", "", "{file}", "main.js").Replace(pattern), " ")
				if path == adminapi.GroupPath {
					path += "?name=g"
				}
				if route.op == 0 {
					expectEqual(t, pattern, strangers[0].call(method, path, "").status, route.status)
					continue
				}
				for _, stranger := range strangers {
					expectEqual(t, pattern+" as a stranger", stranger.call(method, path, eraseBody).status, http.StatusUnauthorized)
				}
				w := user(name)
				if route.op == loginOnly {
					expectEqual(t, pattern, w.call(method, path, "").status, route.status)
					continue
				}
				// It has every permission that does not bring the one that is needed.
				admin.allow("User:"+name, route.op, auth.Topic("other"))
				for op := auth.Read; op <= auth.IdempotentWrite; op++ {
					if op != route.op && (route.op != auth.Describe || op > auth.Describe) {
						admin.allow("User:"+name, op, route.on)
					}
				}
				nothing, filters := withheld[pattern]
				if p := w.call(method, path, eraseBody); filters {
					expectEqual(t, pattern+" without permission", p.timeless(), nothing)
				} else {
					expectEqual(t, pattern+" without permission", p.status, http.StatusForbidden)
				}
				admin.revoke("User:" + name)
				admin.allow("User:"+name, route.op, route.on)
				p := w.call(method, path, eraseBody)
				expectEqual(t, pattern+" with permission", p.status, route.status)
				expectEqual(t, pattern+" withholds, with permission", p.timeless() == nothing, false)
			}

			var list adminapi.Erasures
			expectEqual(t, "error", json.Unmarshal([]byte(officer.get(adminapi.ErasuresPath).body), &list), nil)
			expectEqual(t, "erasures, of which a refused request made none", len(list.Erasures), 2)
			expectEqual(t, "a topic's own status", officer.get(adminapi.StatusPath+"?topic=t").status, http.StatusOK)
			expectEqual(t, "another's partitions", officer.get(adminapi.PartitionsPath+"?topic=other").status, http.StatusForbidden)
			expectEqual(t, "another's", officer.get(adminapi.StatusPath+"?topic=other").status, http.StatusForbidden)
		})
	}
}

func TestAReceiptNamesWhoAskedAndNeedsEveryTopic(t *testing.T) {
	ca := certs.New(t)
	b, _, _ := startFaulty(t, secured(ca, withACLs)...)
	admin := b.as("admin", adminPassword)
	admin.create("t", 1)
	expectCode(t, admin.setUser("officer", "pw", 2), nil)
	admin.allow("User:officer", auth.Delete, auth.Topic("t"))
	w := browser{b, ca.Client(nil), "officer", "pw"}
	for body, want := range map[string]int{
		`{"topics":["t","missing"],"keys":["aw=="]}`:         http.StatusForbidden,
		`{"topics":["t"],"keys":["aw=="],"By":"User:admin"}`: http.StatusBadRequest,
	} {
		expectEqual(t, body, w.call(http.MethodPost, adminapi.ErasuresPath, body).status, want)
	}
	id := w.erase().ID
	w.broker = b.restartCold()
	expectMention(t, w.get(adminapi.ErasurePath(id)).body, `"requested_by":"User:officer"`)
}

func TestTheLimitOfAListCountsOnlyReceiptsThatTheUserMaySee(t *testing.T) {
	ca := certs.New(t)
	b, _, bucket := startFaulty(t, secured(ca, withACLs)...)
	admin := b.as("admin", adminPassword)
	admin.create("t", 1)
	admin.create("other", 1)
	expectCode(t, admin.setUser("officer", "pw", 2), nil)
	admin.allow("User:officer", auth.Describe, auth.Topic("t"))
	root, officer := browser{b, ca.Client(nil), "admin", adminPassword}, browser{b, ca.Client(nil), "officer", "pw"}
	var ids []string
	for _, topic := range []string{"t", "t", "other", "t", "other", "other"} {
		var receipt erasure.Receipt
		p := root.call(http.MethodPost, adminapi.ErasuresPath, `{"topics":["`+topic+`"],"keys":["aw=="]}`)
		expectEqual(t, p.body, json.Unmarshal([]byte(p.body), &receipt), nil)
		eventually(t, "the erasure is done", func() bool {
			return strings.Contains(root.get(adminapi.ErasurePath(receipt.ID)).body, receiptDone) &&
				strings.Contains(root.get(adminapi.OverviewPath).body, `"pending_erasures":0`)
		})
		ids = append(ids, receipt.ID)
	}
	latest := func(w browser, limit int) (ids []string) {
		var list adminapi.Erasures
		expectEqual(t, "error", json.Unmarshal([]byte(w.get(fmt.Sprint(adminapi.ErasuresPath, "?limit=", limit)).body), &list), nil)
		for _, receipt := range list.Erasures {
			ids = append(ids, receipt.ID)
		}
		return ids
	}
	expectEqual(t, "the latest two", latest(officer, 2), []string{ids[3], ids[1]})
	expectEqual(t, "the superuser's", latest(root, 2), []string{ids[5], ids[4]})

	bucket.ResetRequests()
	expectEqual(t, "all", latest(officer, 4), []string{ids[3], ids[1], ids[0]})
	for _, r := range bucket.Requests() {
		expectEqual(t, "a hidden receipt is read again", r.Key == erasure.Prefix+ids[5], false)
	}
	admin.allow("User:officer", auth.Describe, auth.Topic("other"))
	expectEqual(t, "with another permission", latest(officer, 2), []string{ids[5], ids[4]})
}
