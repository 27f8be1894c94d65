package differential

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A row says who may send a request. It is walked at every version of its API.
type row struct {
	api kmsg.Key
	// variant names a further row of an API, and since is its first version.
	variant string
	since   int16
	// stage sets the scene as the super user.
	stage func(*script) trial
}

// A trial is a valid request, and the least that it takes.
type trial struct {
	request kmsg.Request
	// needs are in the order in which they are checked. The first that is
	// missing gives the refusal of its type of resource.
	needs []acl
	// witness is a request whose answer shows that the first took effect.
	witness kmsg.Request

	// list names a list that has something for the authorized user alone.
	list string

	// The rest is for rows that depart from the rule.
	alternative      operation // does as well as the one needed
	refusal, success string
	beforeLogin      string // in place of a closed connection
	anonymously      string // if it needs no ACL
}

func needs(acls ...acl) []acl { return acls }

var refusals = map[kmsg.ACLResourceType]string{
	kmsg.ACLResourceTypeTopic:           topicRefused,
	kmsg.ACLResourceTypeGroup:           groupRefused,
	kmsg.ACLResourceTypeTransactionalId: idRefused,
	kmsg.ACLResourceTypeCluster:         clusterRefused,
}

// impliedBy has the operations that bring another with them.
var impliedBy = map[operation][]operation{
	opDescribe:        {opRead, opWrite, opDelete, opAlter},
	opDescribeConfigs: {opAlterConfigs},
}

func rowScenarios() (scenarios []scenario) {
	for _, r := range rows {
		scenarios = append(scenarios, scenario{strings.TrimSpace(r.api.Name() + " " + r.variant), r.walk, each(r.api)})
	}
	return scenarios
}

// A caller is one who sends a row's request, and lacks something that it needs.
type caller struct {
	step string
	*user
	lacks acl
}

func (r row) walk(s *script) {
	if !s.since(r.api, r.since) {
		return
	}
	t := r.stage(s)
	callers, authorized := t.unauthorized(s), s.user(t.needs...)
	var before any
	if t.witness != nil {
		before = s.normalize(s.send(t.witness))
	}
	changes := func() []difference { return compare("", before, s.normalize(s.send(t.witness))) }

	s.outsider().ask("not logged in", t.request, outcome(cmp.Or(t.beforeLogin, closed)))
	for _, c := range callers {
		c.ask(c.step, t.request, t.refused(c.lacks)...)
	}
	if t.witness != nil {
		for _, d := range changes() {
			s.t.Errorf("a refused request changed %s from %s to %s", d.field, d.kafka, d.firn)
		}
	}

	if len(t.needs) == 0 {
		s.anonymous().ask("anonymous", t.request, outcome(cmp.Or(t.anonymously, served)))
	}
	authorized.ask("authorized", t.request, t.served()...)
	if t.witness != nil && !s.t.Failed() {
		s.until(func() error {
			if changes() == nil {
				return errors.New("the witness shows no effect of the request")
			}
			return nil
		})
	}
}

func (t trial) unauthorized(s *script) []caller {
	if len(t.needs) == 0 {
		return nil
	}
	callers := []caller{{"anonymous", s.anonymous(), t.needs[0]}, {"no ACL", s.user(), t.needs[0]}}

	var describing []acl
	for _, need := range t.needs {
		describing = append(describing, withOperation(opDescribe, need))
	}
	if i := slices.IndexFunc(t.needs, func(a acl) bool { return a.Operation != opDescribe }); i >= 0 {
		callers = append(callers, caller{"only Describe", s.user(describing...), t.needs[i]})
	}

	for i, need := range t.needs {
		// Every other operation is allowed in its place, to show that none will do.
		others := slices.Delete(slices.Clone(t.needs), i, i+1)
		for op := opRead; op <= opIdempotentWrite; op++ {
			if op != need.Operation && op != t.alternative && !slices.Contains(impliedBy[need.Operation], op) {
				others = append(others, withOperation(op, need))
			}
		}
		what := fmt.Sprint(need.Operation, " on the ", need.ResourceType)
		callers = append(callers,
			caller{"all but " + what, s.user(others...), need},
			caller{"denied " + what, s.user(append(slices.Clone(t.needs), denied(need))...), need},
		)
	}
	return callers
}

func (t trial) refused(lacks acl) []expectation {
	want := []expectation{outcome(cmp.Or(t.refusal, refusals[lacks.ResourceType]))}
	if t.list != "" {
		want = append(want, lists(t.list))
	}
	return want
}

func (t trial) served() []expectation {
	want := []expectation{outcome(cmp.Or(t.success, served))}
	if t.list != "" {
		want = append(want, func(f fields) error {
			if lists(t.list)(f) == nil {
				return fmt.Errorf("%s is empty", t.list)
			}
			return nil
		})
	}
	return want
}
