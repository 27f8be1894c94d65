package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var aclAPIs = each(kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs)

var aclScenarios = []scenario{
	{"acl filters", aclFilters, aclAPIs},
	{"bad acls", badACLs, aclAPIs},
	{"acl numbers", unknownACLNumbers, aclAPIs},
}

type filter = kmsg.DeleteACLsRequestFilter

const (
	anyPattern   = kmsg.ACLResourcePatternTypeAny
	matchPattern = kmsg.ACLResourcePatternTypeMatch
)

func exactly(a acl) filter {
	return filter{
		ResourceType: a.ResourceType, ResourceName: &a.ResourceName, ResourcePatternType: a.ResourcePatternType,
		Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
	}
}

// allOf matches every ACL of a principal, which keeps it from those of other rounds.
func allOf(principal string) filter {
	return filter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: anyPattern,
		Principal: &principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func describeACLs(f filter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

func deleteACLs(filters ...filter) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Filters: filters}
}

// ada is a principal who never logs in.
func (s *script) ada() string   { return "User:" + s.name("ada") }
func (s *script) adaReads() acl { return heldBy(s.ada(), onTopic(opRead, s.name("t"))) }

// finds expects so many ACLs in an answer.
func finds(want int) expectation {
	return func(f fields) error {
		got := 0
		for path := range f {
			if matches("*.Principal", path) {
				got++
			}
		}
		if got != want {
			return fmt.Errorf("it has %d ACLs, want %d", got, want)
		}
		return outcome(served)(f)
	}
}

func aclFilters(s *script) {
	orders := s.name("orders")
	acls := []acl{
		onTopic(opRead, orders), fromHost("127.0.0.2", onTopic(opWrite, orders)), denied(onTopic(opAll, orders)), onTopic(opRead, "*"),
		onGroup(opRead, orders), onID(opWrite, s.name("x")), onCluster(opAlter),
	}
	for i := range acls {
		acls[i].Principal = s.ada()
	}
	s.ask("create", createACLs(acls...), outcome(served))
	s.ask("create again, and twice", createACLs(acls[0], acls[0]), outcome(served))
	s.must(createACLs(heldBy("User:"+s.name("bob"), acls[0]), heldBy("User:*", denied(onTopic(opAlter, orders)))))

	try := func(step string, want int, edit func(*filter)) {
		s.t.Helper()
		s.ask(step, describeACLs(*with(new(allOf(s.ada())), edit)), finds(want))
	}
	try("a principal", 7, func(*filter) {})
	try("a type", 4, func(f *filter) { f.ResourceType = kmsg.ACLResourceTypeTopic })
	try("a name", 4, func(f *filter) { f.ResourceName = &orders })
	try("a name, for anyone", 6, func(f *filter) { f.ResourceName, f.Principal = &orders, nil })
	try("a name, for every user", 1, func(f *filter) { f.ResourceName, f.Principal = &orders, new("User:*") })
	try("the wildcard", 1, func(f *filter) { f.ResourceName = new("*") })
	try("an empty name", 0, func(f *filter) { f.ResourceName = new("") })
	try("an empty principal", 0, func(f *filter) { f.Principal = new("") })
	try("a host", 1, func(f *filter) { f.Host = new("127.0.0.2") })
	try("every host", 6, func(f *filter) { f.Host = new("*") })
	try("an operation", 3, func(f *filter) { f.Operation = opRead })
	try("an implied operation", 0, func(f *filter) { f.Operation = opDescribe })
	try("every operation", 1, func(f *filter) { f.Operation = opAll })
	try("denials", 1, func(f *filter) { f.PermissionType = kmsg.ACLPermissionTypeDeny })

	if s.since(kmsg.CreateACLs, 1) { // the first with patterns
		s.must(createACLs(prefixed(acls[0]), heldBy(s.ada(), prefixed(onTopic(opRead, s.name("ord")))), heldBy(s.ada(), prefixed(onTopic(opRead, s.name("other"))))))
		try("prefixes", 3, func(f *filter) { f.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed })
		try("literals", 7, func(f *filter) { f.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral })
		try("a name, in any pattern", 5, func(f *filter) { f.ResourceName = &orders })
		try("what applies to a name", 7, func(f *filter) { f.ResourceName, f.ResourcePatternType = &orders, matchPattern })
		try("what applies to any name", 10, func(f *filter) { f.ResourcePatternType = matchPattern })
		applying := with(new(allOf(s.ada())), func(f *filter) { f.ResourceName, f.ResourcePatternType = new(s.name("ordinal")), matchPattern })
		s.ask("delete what applies to a name", deleteACLs(*applying), finds(2))
	}

	s.ask("delete one", deleteACLs(exactly(acls[0])), finds(1))
	s.ask("delete it again", deleteACLs(exactly(acls[0])), finds(0))
	s.ask("delete by filters that overlap", deleteACLs(exactly(acls[1]), exactly(acls[2]), exactly(acls[1])), finds(3))
	s.ask("delete the rest", deleteACLs(allOf(s.ada())), outcome(served))
	try("what is left", 0, func(*filter) {})
	s.ask("what others have left", describeACLs(allOf("User:"+s.name("bob"))), finds(1))
	s.ask("create none", createACLs(), outcome(served))
	s.ask("delete none", deleteACLs(), outcome(served))
}

func badACLs(s *script) {
	type oddity struct {
		step, outcome string
		edit          func(*acl)
	}
	filterOnly := s.kafkaOrFirn("UNKNOWN_SERVER_ERROR", invalid)
	oddities := []oddity{
		{"any type", filterOnly, func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeAny }},
		{"any operation", filterOnly, func(a *acl) { a.Operation = kmsg.ACLOperationAny }},
		{"any permission", filterOnly, func(a *acl) { a.PermissionType = kmsg.ACLPermissionTypeAny }},
		{"no name", invalid, func(a *acl) { a.ResourceName = "" }},
		{"another cluster", invalid, func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeCluster }},
		{"every cluster", invalid, func(a *acl) { a.ResourceType, a.ResourceName = kmsg.ACLResourceTypeCluster, "*" }},
		{"a principal with no type", invalid, func(a *acl) { a.Principal = s.name("ada") }},
		{"no principal", invalid, func(a *acl) { a.Principal = "" }},
		{"a principal with no name", served, func(a *acl) { a.Principal = "User:" }},
		{"no host", invalid, func(a *acl) { a.Host = "" }},
		{"a network too narrow", invalid, func(a *acl) { a.Host = "127.0.0.0/33" }},
		{"a network with no address", invalid, func(a *acl) { a.Host = "/8" }},
		{"a network with no size", invalid, func(a *acl) { a.Host = "127.0.0.0/" }},
		{"an IPv4 network written as IPv6", invalid, func(a *acl) { a.Host = "::ffff:127.0.0.0/104" }},
		{"an IPv6 network", served, func(a *acl) { a.Host = "::1/128" }},
		{"a name that no topic can have", served, func(a *acl) { a.ResourceName += " é" }},
		{"an operation that topics lack", served, func(a *acl) { a.Operation = opIdempotentWrite }},
		{"a delegation token", served, func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeDelegationToken }},
		{"a user's tokens", served, func(a *acl) { a.ResourceType, a.Operation = kmsg.ACLResourceTypeUser, kmsg.ACLOperationDescribeTokens }},
	}
	if s.since(kmsg.CreateACLs, 1) {
		oddities = append(oddities,
			oddity{"any pattern", filterOnly, func(a *acl) { a.ResourcePatternType = anyPattern }},
			oddity{"any pattern that applies", filterOnly, func(a *acl) { a.ResourcePatternType = matchPattern }})
	}
	for _, odd := range oddities {
		s.ask("create: "+odd.step, createACLs(*with(new(s.adaReads()), odd.edit)), outcome(odd.outcome))
	}
	s.ask("good and bad together", createACLs(heldBy("", s.adaReads()), s.adaReads()), outcomeOf("0", invalid), outcomeOf("1", served))
	s.ask("what was created", describeACLs(allOf(s.ada())), finds(6))
}

func unknownACLNumbers(s *script) {
	s.must(createACLs(s.adaReads()))
	try := func(part string, edit func(a *acl, n int8)) {
		for _, n := range []int8{0, 99} {
			a, step, refused, empty := s.adaReads(), fmt.Sprint(part, " ", n), invalid, served
			if edit(&a, n); n == 0 {
				refused, empty = s.kafkaOrFirn(closed, invalid), s.kafkaOrFirn(closed, served)
			}
			s.ask("create: "+step, createACLs(a), outcome(refused))
			s.ask("describe: "+step, describeACLs(exactly(a)), outcome(empty), lists("Resources"))
			s.ask("delete: "+step, deleteACLs(exactly(a)), outcome(refused))
		}
	}
	try("type", func(a *acl, n int8) { a.ResourceType = kmsg.ACLResourceType(n) })
	try("operation", func(a *acl, n int8) { a.Operation = operation(n) })
	try("permission", func(a *acl, n int8) { a.PermissionType = kmsg.ACLPermissionType(n) })
	if s.since(kmsg.CreateACLs, 1) {
		try("pattern", func(a *acl, n int8) { a.ResourcePatternType = kmsg.ACLResourcePatternType(n) })
	}
	s.ask("what there is", describeACLs(allOf(s.ada())), finds(1))
}
