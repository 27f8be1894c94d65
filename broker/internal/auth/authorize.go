package auth

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/catalog"
)

// Allows reports whether a caller may do something. It allocates nothing.
func (g *Guard) Allows(c Caller, op Operation, r Resource) bool {
	if !g.config.Enforce || g.supers[c.Principal] {
		return true
	}
	rules := g.currentRules()
	if rules == nil {
		return false
	}
	var v verdict
	v.weigh(rules.literal[r], c, op)
	v.weigh(rules.literal[Resource{r.Type, wildcard}], c, op)
	for _, n := range rules.prefixLengths {
		if n > len(r.Name) {
			break
		}
		v.weigh(rules.prefixed[Resource{r.Type, r.Name[:n]}], c, op)
	}
	return !v.denied && (v.allowed || !v.listed && g.config.AllowUnlisted)
}

// ErrDenied marks the errors of Check.
var ErrDenied = errors.New("not authorized")

// Check is Allows for a request that is refused if not. It logs the denial.
func (g *Guard) Check(c Caller, op Operation, r Resource) error {
	if g.Allows(c, op, r) {
		return nil
	}
	if g.denials.Allow() {
		g.logger.Info("denied a request", "principal", c.Principal, "host", c.Host, "operation", op.String(), "resource", r.String())
	}
	return fmt.Errorf("%w: %.200s lacks %v on %v", ErrDenied, c.Principal, op, r)
}

// AllowsSomeTopic reports whether there could be a topic to which a caller may do something.
func (g *Guard) AllowsSomeTopic(c Caller, op Operation) bool {
	// This ending stands for the names that only a wildcard or a prefix reaches.
	const unlisted = "\x00"
	if g.Allows(c, op, Topic(unlisted)) {
		return true
	}
	access := g.access()
	return access != nil && slices.ContainsFunc(access.ACLs, func(acl catalog.ACL) bool {
		if acl.Resource != int8(kmsg.ACLResourceTypeTopic) || acl.Permission != allow || acl.Principal != c.Principal && acl.Principal != everyone {
			return false
		}
		if acl.Pattern == prefixed {
			acl.Name += unlisted
		}
		return g.Allows(c, op, Topic(acl.Name))
	})
}

// operationsOn has all that can be done to each type of resource.
var operationsOn = map[kmsg.ACLResourceType][]Operation{
	kmsg.ACLResourceTypeTopic:   {Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs},
	kmsg.ACLResourceTypeGroup:   {Read, Delete, Describe, DescribeConfigs, AlterConfigs},
	kmsg.ACLResourceTypeCluster: {Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite},
}

// Operations returns a bit for each operation that a caller may do to a resource.
func (g *Guard) Operations(c Caller, r Resource) (bits int32) {
	for _, op := range operationsOn[r.Type] {
		if g.Allows(c, op, r) {
			bits |= 1 << op
		}
	}
	return bits
}

// rules are the ACLs of one revision, arranged so that a question costs the same
// however many resources have some.
type rules struct {
	source            *catalog.Access
	literal, prefixed map[Resource]byPrincipal
	prefixLengths     []int // rising
}

type byPrincipal map[string][]rule

const everyone = userPrefix + wildcard

type rule struct {
	anyHost bool
	hosts   netip.Prefix // not valid, and so matching none, if the ACL has no address
	op      Operation
	denies  bool
}

// currentRules returns nil until Attach.
func (g *Guard) currentRules() *rules {
	if r := g.rules.Load(); r != nil && r.source == g.access() {
		return r
	}
	g.indexing.Lock()
	defer g.indexing.Unlock()
	if access, r := g.access(), g.rules.Load(); access != nil && (r == nil || r.source != access) {
		g.rules.Store(newRules(access))
	}
	return g.rules.Load()
}

func newRules(access *catalog.Access) *rules {
	r := &rules{source: access, literal: map[Resource]byPrincipal{}, prefixed: map[Resource]byPrincipal{}}
	for _, acl := range access.ACLs {
		index, key := r.literal, Resource{kmsg.ACLResourceType(acl.Resource), acl.Name}
		if acl.Pattern == prefixed {
			index, r.prefixLengths = r.prefixed, append(r.prefixLengths, len(acl.Name))
		}
		if index[key] == nil {
			index[key] = byPrincipal{}
		}
		index[key][acl.Principal] = append(index[key][acl.Principal], rule{acl.Host == wildcard, hostsOf(acl.Host), Operation(acl.Operation), acl.Permission == deny})
	}
	slices.Sort(r.prefixLengths)
	r.prefixLengths = slices.Compact(r.prefixLengths)
	return r
}

// hostsOf reads an address in any spelling, or a network.
func hostsOf(text string) netip.Prefix {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
	}
	network, _ := netip.ParsePrefix(text)
	return network
}

type verdict struct{ listed, allowed, denied bool }

func (v *verdict) weigh(acls byPrincipal, c Caller, op Operation) {
	v.listed = v.listed || acls != nil
	for _, rules := range [...][]rule{acls[c.Principal], acls[everyone]} {
		for _, r := range rules {
			switch named := r.op == op || r.op == kmsg.ACLOperationAll; {
			case !r.anyHost && !r.hosts.Contains(c.Host):
			case r.denies:
				v.denied = v.denied || named
			default:
				v.allowed = v.allowed || named || implies(r.op, op)
			}
		}
	}
}

// implies reports whether permission for one operation brings another. A denial brings none.
func implies(granted, asked Operation) bool {
	return asked == Describe && (granted == Read || granted == Write || granted == Delete || granted == Alter) ||
		asked == DescribeConfigs && granted == AlterConfigs
}
