package auth

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/catalog"
)

// An Operation is something that may be done to a resource.
type Operation = kmsg.ACLOperation

// The operations that Firn asks about.
const (
	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	ClusterAction   = kmsg.ACLOperationClusterAction
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// A Resource is what an ACL guards. It need not exist.
type Resource struct {
	Type kmsg.ACLResourceType
	Name string
}

// Cluster is the one resource of its type.
var Cluster = Resource{kmsg.ACLResourceTypeCluster, "kafka-cluster"}

// Topic returns a topic as a resource.
func Topic(name string) Resource { return Resource{kmsg.ACLResourceTypeTopic, name} }

// Group returns a group as a resource.
func Group(id string) Resource { return Resource{kmsg.ACLResourceTypeGroup, id} }

// Transactional returns a transactional id as a resource.
func Transactional(id string) Resource { return Resource{kmsg.ACLResourceTypeTransactionalId, id} }

func (r Resource) String() string {
	if r == Cluster {
		return "the cluster"
	}
	return fmt.Sprintf("%s %.249q", strings.ToLower(strings.ReplaceAll(r.Type.String(), "_", " ")), r.Name)
}

const (
	literal, prefixed = int8(kmsg.ACLResourcePatternTypeLiteral), int8(kmsg.ACLResourcePatternTypePrefixed)
	deny, allow       = int8(kmsg.ACLPermissionTypeDeny), int8(kmsg.ACLPermissionTypeAllow)

	// In a filter, each of these numbers stands for every value.
	anyValue = 1
	// matching is the pattern of a filter for all the ACLs that apply to a name.
	matching = int8(kmsg.ACLResourcePatternTypeMatch)

	wildcard = "*"
	// maxNameBytes bounds each string of an ACL, and a user's name.
	maxNameBytes = 1024
)

func isText(s string) bool { return len(s) <= maxNameBytes && utf8.ValidString(s) }

// CheckACL reports why an ACL cannot be stored.
func CheckACL(acl catalog.ACL) error {
	switch resource, op := kmsg.ACLResourceType(acl.Resource), Operation(acl.Operation); {
	case resource < kmsg.ACLResourceTypeTopic || resource > kmsg.ACLResourceTypeUser:
		return fmt.Errorf("an ACL cannot have the resource type %v", resource)
	case acl.Pattern != literal && acl.Pattern != prefixed:
		return errors.New("an ACL's pattern must be LITERAL or PREFIXED")
	case op < kmsg.ACLOperationAll || op > lastOperation:
		return fmt.Errorf("an ACL cannot have the operation %v", op)
	case acl.Permission != allow && acl.Permission != deny:
		return errors.New("an ACL's permission must be ALLOW or DENY")
	case resource == Cluster.Type && acl.Name != Cluster.Name:
		return fmt.Errorf("the cluster's only name is %s", Cluster.Name)
	case acl.Name == "":
		return errors.New("an ACL's resource needs a name")
	case !strings.Contains(acl.Principal, ":"):
		return errors.New("an ACL's principal needs a type, as in User:alice")
	case !isText(acl.Name) || !isText(acl.Principal) || !isText(acl.Host):
		return fmt.Errorf("an ACL's name, principal and host must each be UTF-8 of at most %d bytes", maxNameBytes)
	case acl.Host == "":
		return errors.New("an ACL needs a host; * stands for all")
	case strings.Contains(acl.Host, "/") && !isNetwork(acl.Host): // a denial with a slip in it would deny nobody
		return fmt.Errorf("the host %q is no network; write one as 10.0.0.0/8 or fd00::/8", acl.Host)
	}
	return nil
}

// isNetwork leaves out IPv4 written as IPv6, since no caller's address has that form.
func isNetwork(host string) bool {
	network, err := netip.ParsePrefix(host)
	return err == nil && !network.Addr().Is4In6()
}

// lastOperation is Kafka's TWO_PHASE_COMMIT.
const lastOperation Operation = 15

// A Filter picks ACLs. A nil string matches any.
type Filter struct {
	Resource              kmsg.ACLResourceType
	Pattern               kmsg.ACLResourcePatternType
	Operation             Operation
	Permission            kmsg.ACLPermissionType
	Name, Principal, Host *string
}

// Check refuses a filter with a number that means nothing, which would match nothing.
func (f Filter) Check() error {
	if f.Resource < anyValue || f.Resource > kmsg.ACLResourceTypeUser || f.Pattern < anyValue || int8(f.Pattern) > prefixed ||
		f.Operation < anyValue || f.Operation > lastOperation || f.Permission < anyValue || int8(f.Permission) > allow {
		return errors.New("the filter has an unknown resource type, pattern, operation or permission")
	}
	return nil
}

// Matches reports whether the filter picks acl.
func (f Filter) Matches(acl catalog.ACL) bool {
	number := func(want, got int8) bool { return want == anyValue || want == got }
	text := func(want *string, got string) bool { return want == nil || *want == got }
	named := text(f.Name, acl.Name) && number(int8(f.Pattern), acl.Pattern)
	if int8(f.Pattern) == matching {
		named = text(f.Name, acl.Name) || acl.Pattern == literal && acl.Name == wildcard || acl.Pattern == prefixed && strings.HasPrefix(*f.Name, acl.Name)
	}
	return named && number(int8(f.Resource), acl.Resource) && text(f.Principal, acl.Principal) && text(f.Host, acl.Host) &&
		number(int8(f.Operation), acl.Operation) && number(int8(f.Permission), acl.Permission)
}
