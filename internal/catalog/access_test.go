package catalog

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestAnEditOfAccessLeavesOneOfEachAndTheOldRevisionAlone(t *testing.T) {
	c, acl := New(), ACL{Name: "t"}
	add := func(credentials ...Credential) {
		if err := c.EditAccess(func(a *Access) {
			a.Credentials, a.ACLs = append(a.Credentials, credentials...), append(a.ACLs, acl, acl)
		}); err != nil {
			t.Fatal(err)
		}
	}
	add(Credential{User: "b", Mechanism: 2, Iterations: 1}, Credential{User: "bb"}, Credential{User: "a"})
	old := c.Clone()
	add(Credential{User: "b", Mechanism: 2, Iterations: 2}, Credential{User: "b", Mechanism: 1})
	if got := c.Access.CredentialsOf("b"); len(got) != 2 || got[1].Iterations != 2 || len(c.Access.ACLs) != 1 || c.Revision <= old.Revision || c.Check() != nil {
		t.Errorf("got %+v", c.Access)
	}
	if got := old.Access.CredentialsOf("b"); len(got) != 1 || got[0].Iterations != 1 || len(old.Access.CredentialsOf("c")) > 0 {
		t.Errorf("the old revision has %+v", got)
	}
}

func TestUsersAndACLsHaveLimits(t *testing.T) {
	for name, c := range map[string]struct {
		most int
		add  func(a *Access, id string)
	}{
		"users": {MaxUsers, func(a *Access, id string) {
			a.Credentials = append(a.Credentials, Credential{User: id, Mechanism: 1}, Credential{User: id, Mechanism: 2})
		}},
		"ACLs": {MaxACLs, func(a *Access, id string) { a.ACLs = append(a.ACLs, ACL{Name: id}) }},
		"bytes": {MaxAccessBytes >> 10, func(a *Access, id string) {
			a.ACLs = append(a.ACLs, ACL{Name: id, Host: strings.Repeat("h", 1<<10-len(id))})
		}},
	} {
		full := New()
		err := full.EditAccess(func(a *Access) {
			for i := range c.most {
				c.add(a, fmt.Sprint(i))
			}
		})
		before := full.Access
		if more := full.EditAccess(func(a *Access) { c.add(a, "more") }); err != nil || !errors.Is(more, ErrAccessLimit) || full.Access != before {
			t.Errorf("%s: at the limit %v, and past it %v", name, err, more)
		}
	}
}
