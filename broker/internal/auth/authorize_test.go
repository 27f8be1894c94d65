package auth

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/catalog"
)

var quiet = slog.New(slog.DiscardHandler)

// guardOf takes ACLs on topics as "allow USER HOST OPERATION NAME". A name that ends
// in "..." is a prefix.
func guardOf(t testing.TB, config Config, acls ...string) (*Guard, *catalog.Catalog) {
	config.Enforce = true
	g, err := NewGuard(config, quiet)
	if err != nil {
		t.Fatal(err)
	}
	c := catalog.New()
	g.Attach(func() *catalog.Catalog { return c })
	for _, text := range acls {
		f := strings.Fields(text)
		op, _ := kmsg.ParseACLOperation(f[3])
		acl := catalog.ACL{Resource: int8(kmsg.ACLResourceTypeTopic), Name: f[4], Pattern: literal, Principal: "User:" + f[1], Host: f[2], Operation: int8(op), Permission: allow}
		if name, ok := strings.CutSuffix(acl.Name, "..."); ok {
			acl.Name, acl.Pattern = name, prefixed
		}
		if f[0] == "deny" {
			acl.Permission = deny
		}
		if err := CheckACL(acl); err != nil {
			t.Fatal(err)
		}
		_ = c.EditAccess(func(a *catalog.Access) { a.ACLs = append(a.ACLs, acl) }) // there are few
	}
	return g, c
}

var ada = Caller{"User:ada", netip.MustParseAddr("2001:db8::1")}

func TestWhoMayReadATopic(t *testing.T) {
	for acls, want := range map[string]bool{
		"":                             false,
		"allow ada * read orders":      true,
		"allow ada * all *":            true,
		"allow * * read ord...":        true,
		"allow ada * read orders...":   true,
		"allow ada * read orders-x...": false,
		"allow ada * read ord":         false,
		"allow ada * read *...":        false,
		"allow ada * write orders":     false,
		"allow bob * read orders":      false,

		"allow ada 2001:db8:0:0:0:0:0:1 read orders": true,
		"allow ada 2001:db8::/32 read orders":        true,
		"allow ada 2001:db8::2 read orders":          false,
		"allow ada laptop read orders":               false,

		"allow ada * read orders; deny * * all o...":             false,
		"allow ada * all *; deny ada * read orders":              false,
		"allow ada * all *; deny ada * describe orders":          true,
		"allow ada * read orders; deny ada 10.0.0.1 read orders": true,
		"allow ada * read o...; deny ada * read or...":           false,
	} {
		g, _ := guardOf(t, Config{}, strings.FieldsFunc(acls, func(r rune) bool { return r == ';' })...)
		if got := g.Allows(ada, Read, Topic("orders")); got != want || g.Allows(ada, Read, Group("orders")) {
			t.Errorf("%q: got %v", acls, got)
		}
	}
}

func TestAPermissionBringsDescribeAndADenialDoesNotTakeIt(t *testing.T) {
	g, _ := guardOf(t, Config{}, "allow ada * write t", "deny ada * read t", "allow ada * alterconfigs t")
	if got, want := g.Operations(ada, Topic("t")), int32(1<<Write|1<<Describe|1<<AlterConfigs|1<<DescribeConfigs); got != want {
		t.Errorf("got %b, want %b", got, want)
	}
}

func TestAResourceIsOpenOnlyWhileNoACLAtAllNamesIt(t *testing.T) {
	g, _ := guardOf(t, Config{AllowUnlisted: true, SuperUsers: []string{"User:root"}}, "allow bob * describe a...", "deny * * all b")
	if g.Allows(ada, Read, Topic("ab")) || !g.Allows(ada, Read, Topic("c")) || !g.Allows(Caller{Principal: "User:root"}, Read, Topic("b")) {
		t.Error("a listed topic is open, an unlisted one is not, or a denial binds a super user")
	}
	unread, _ := NewGuard(Config{Enforce: true, AllowUnlisted: true}, quiet)
	if unread.Allows(ada, Read, Topic("c")) {
		t.Error("a topic is open before the ACLs have been read")
	}
}

func TestWhoMayWriteToSomeTopic(t *testing.T) {
	for acls, want := range map[string]bool{
		"allow ada * read t":                             false,
		"allow ada * write t":                            true,
		"allow ada * write t; deny ada * write t":        false,
		"allow ada * write t...; deny ada * write t":     true,
		"allow ada * write ta...; deny ada * write t...": false,
		"allow * * all *; deny ada * write t...":         true,
		"allow ada * write t; deny * * write *":          false,
	} {
		if g, _ := guardOf(t, Config{}, strings.Split(acls, ";")...); g.AllowsSomeTopic(ada, Write) != want {
			t.Errorf("%q: want %v", acls, want)
		}
	}
}

func TestAQuestionAllocatesNothing(t *testing.T) {
	g, _ := guardOf(t, Config{}, "allow ada * read o...", "deny bob * all *")
	if n := testing.AllocsPerRun(10, func() { _ = g.Check(ada, Read, Topic("orders")) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
