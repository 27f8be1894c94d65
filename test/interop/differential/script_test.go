package differential

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/firnproc"
)

// A round is one run of a scenario on each broker.
type round struct {
	prefix   string // of its topics and groups, since rounds share the brokers
	versions map[kmsg.Key]int16
}

// A step is an answer that is compared.
type step struct {
	name string
	apiVersion
	answer any // as normalize returns it
}

// A script is a scenario's way to one broker.
type script struct {
	round
	t      *testing.T
	broker *broker
	conn   *conn
	behind bool // the broker may not have heard of a change yet
	// promised are the ACLs of new users. One request creates them all.
	promised []acl

	steps   []step
	aliases map[any]string
}

func (r round) play(t *testing.T, b *broker, sc scenario) []step {
	s := &script{round: r, t: t, broker: b, aliases: map[any]string{}}
	sc.run(s)
	// Only now is it known what every id stands for.
	for i := range s.steps {
		s.steps[i].answer = s.normalize(s.steps[i].answer)
	}
	return s.steps
}

// name returns the round's own name for a topic or a group.
func (s *script) name(name string) string { return s.prefix + name }

// alias says what an id of the broker's choosing stands for. Answers are compared by that.
func (s *script) alias(id any, meaning string) {
	if _, known := s.aliases[id]; !known {
		s.aliases[id] = meaning
	}
}

// since reports whether the round's version of an API is at least version.
func (s *script) since(key kmsg.Key, version int16) bool { return s.versions[key] >= version }

// before marks the name of a step at older versions, so that a difference can be accepted for those alone.
func (s *script) before(key kmsg.Key, version int16) string {
	if s.since(key, version) {
		return ""
	}
	return fmt.Sprint(", before v", version)
}

// ask sends a request, and has its answer compared. It returns nil if the
// broker closed the connection, which is an answer like any other.
func (s *script) ask(name string, req kmsg.Request, want ...expectation) kmsg.Response {
	s.t.Helper()
	resp := s.send(req)
	s.note(name, kmsg.Key(req.Key()), resp)
	s.expect(name, resp, want...)
	return resp
}

// note has any value compared, as an answer of the given API.
func (s *script) note(name string, key kmsg.Key, answer any) {
	s.steps = append(s.steps, step{name, apiVersion{key, s.versions[key]}, answer})
}

// must is for a request that only sets the scene, and has to succeed.
func (s *script) must(req kmsg.Request) kmsg.Response {
	s.t.Helper()
	resp := s.send(req)
	s.check(firstError(resp))
	return resp
}

// begin is ask for a request that waits. It takes a connection of its own, and
// returns the function that receives the answer.
func (s *script) begin(name string, req kmsg.Request) (finish func() kmsg.Response) {
	s.catchUp()
	c := s.broker.dial(s.t)
	sent := s.encode(req)
	c.write(sent)
	return func() kmsg.Response {
		resp := s.decode(c.read(sent))
		s.note(name, kmsg.Key(req.Key()), resp)
		return resp
	}
}

// send is ask without the comparison.
func (s *script) send(req kmsg.Request) kmsg.Response {
	s.prepare(req)
	return s.exchange(req)
}

// prepare waits until whoever answers req has heard of every change.
func (s *script) prepare(req kmsg.Request) {
	if slices.Contains(controllerAPIs, kmsg.Key(req.Key())) {
		s.behind = true
	} else {
		s.catchUp()
	}
}

func (s *script) catchUp() {
	if s.behind && s.broker.barrier != nil {
		// Whatever versions the round has, the barrier gets the last ones.
		last := scenario{}.rounds(s.t, s.broker.versions)[0]
		helper := &script{round: round{versions: last}, t: s.t, broker: s.broker, conn: s.connection()}
		s.broker.barrier.await(helper)
	}
	s.behind = false
}

func (s *script) exchange(req kmsg.Request) kmsg.Response {
	resp := s.exchangeOn(s.connection(), req)
	if resp == nil {
		s.conn = nil
	}
	return resp
}

func (s *script) exchangeOn(c *conn, req kmsg.Request) kmsg.Response {
	if isVerified(req) {
		verifying.Lock()
		defer verifying.Unlock()
	}
	sent := s.encode(req)
	c.write(sent)
	return s.decode(c.read(sent))
}

func (s *script) connection() *conn {
	if s.conn == nil {
		s.conn = s.broker.dial(s.t)
	}
	return s.conn
}

// encode returns req at the round's version. Kafka 4 has dropped some of the
// oldest, so it is sent what that version can say at the first that it serves.
func (s *script) encode(req kmsg.Request) kmsg.Request {
	key := kmsg.Key(req.Key())
	version, advertised := s.versions[key]
	served := s.broker.versions[key]
	if !advertised || version > served.last {
		s.t.Fatalf("%s v%d is not advertised by both brokers", key.Name(), version)
	}
	req.SetVersion(version)
	sent := key.Request()
	sent.SetVersion(version)
	s.check(sent.ReadFrom(req.AppendTo(nil)))
	sent.SetVersion(max(version, served.first))
	return sent
}

// decode keeps of resp what the round's version can say.
func (s *script) decode(resp kmsg.Response) kmsg.Response {
	if resp == nil || resp.GetVersion() == s.versions[kmsg.Key(resp.Key())] {
		return resp
	}
	if described, ok := resp.(*kmsg.DescribeConfigsResponse); ok {
		// Later versions have a source in place of this flag.
		for _, r := range described.Resources {
			for i, c := range r.Configs {
				r.Configs[i].IsDefault = c.Source == kmsg.ConfigSourceDefaultConfig
			}
		}
	}
	resp.SetVersion(s.versions[kmsg.Key(resp.Key())])
	older := kmsg.ResponseForKey(resp.Key())
	older.SetVersion(resp.GetVersion())
	s.check(older.ReadFrom(resp.AppendTo(nil)))
	return older
}

func (s *script) until(check func() error) {
	s.t.Helper()
	firnproc.Eventually(s.t, func() error {
		if err := check(); err != nil {
			return fmt.Errorf("%s: %w", s.broker.addr, err)
		}
		return nil
	})
}

func (s *script) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%s: %v", s.broker.addr, err)
	}
}

// with returns v after edit has changed it, so that a request fits on a line.
func with[T any](v T, edit func(T)) T {
	edit(v)
	return v
}
