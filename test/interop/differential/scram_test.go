package differential

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"hash"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

var scramScenarios = []scenario{
	{name: "scram users", run: scramUsers},
	{name: "bad scram users", run: badSCRAMUsers},
}

type (
	upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	deletion  = kmsg.AlterUserSCRAMCredentialsRequestDeletion
)

const (
	scram256, scram512 = 1, 2
	leastIterations    = 4096

	noSuchUser   = "RESOURCE_NOT_FOUND"
	userRepeated = "DUPLICATE_RESOURCE"
	unacceptable = "UNACCEPTABLE_CREDENTIAL"
)

func credential(name string, mechanism int8, password string) upsertion {
	digest := map[int8]func() hash.Hash{scram256: sha256.New, scram512: sha512.New}[mechanism]
	salt := []byte("a pinch of salt")
	salted, _ := pbkdf2.Key(digest, password, salt, leastIterations, digest().Size()) // fails only for a size out of range
	return upsertion{Name: name, Mechanism: mechanism, Iterations: leastIterations, Salt: salt, SaltedPassword: salted}
}

func upsert(credentials ...upsertion) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: credentials}
}

func forget(name string, mechanism int8) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []deletion{{Name: name, Mechanism: mechanism}}}
}

// describeUsers asks for all if it is given none.
func describeUsers(names ...string) *kmsg.DescribeUserSCRAMCredentialsRequest {
	req := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
	for _, name := range names {
		req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	}
	return req
}

// logIn has only the last answer compared, and not its token, which is made of random nonces.
func (u *user) logIn(step string, mechanism sasl.Mechanism, want string) *user {
	s := u.s
	s.t.Helper()
	s.check(firstError(u.send(handshake(mechanism.Name()))))
	session, token, err := mechanism.Authenticate(s.t.Context(), u.addr)
	s.check(err)
	var resp kmsg.Response
	for done := false; !done; {
		if resp = u.send(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: token}); firstError(resp) != nil {
			break
		}
		answer := resp.(*kmsg.SASLAuthenticateResponse)
		done, token, err = session.Challenge(answer.SASLAuthBytes)
		s.check(err)
		answer.SASLAuthBytes = nil
	}
	s.note(step, kmsg.SASLAuthenticate, resp)
	s.expect(step, resp, outcome(want))
	return u
}

func scramUsers(s *script) {
	ada, bob := s.name("ada"), s.name("bob,=") // SCRAM escapes these
	as := func(name, password string) scram.Auth { return scram.Auth{User: name, Pass: password} }
	s.ask("create", upsert(credential(ada, scram256, "one"), credential(bob, scram256, "two")), outcome(served), lists("Results", "ada", "bob,="))
	s.ask("a second mechanism", upsert(credential(ada, scram512, "three")), outcome(served))
	s.ask("describe", describeUsers(ada, s.name("eve")), outcomeOf("eve", noSuchUser), lists("CredentialInfos", "1", "2"), field("*.Iterations", leastIterations))
	s.ask("describe all", describeUsers(), outcome(served), lists("Results", "ada", "bob,="))
	s.ask("describe an empty list", &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{}}, lists("Results", "ada", "bob,="))
	s.ask("describe one twice", describeUsers(ada, ada, bob), outcomeOf("ada", userRepeated), outcomeOf("bob,=", served))
	s.ask("describe no name", describeUsers(""), outcome(noSuchUser))
	s.ask("describe a user of PLAIN", describeUsers(superUser), outcome(noSuchUser))

	t := s.topic("t", 1)
	s.must(createACLs(heldBy("User:"+ada, onTopic(opDescribe, t.name))))
	early := s.outsider().logIn("SHA-256", as(ada, "one").AsSha256Mechanism(), served)
	early.ask("the user has its ACLs", metadata(t.name), outcome(served))
	s.outsider().logIn("SHA-512", as(ada, "three").AsSha512Mechanism(), served)
	s.outsider().logIn("an escaped name", as(bob, "two").AsSha256Mechanism(), served).ask("another user has not", metadata(t.name), outcome(topicRefused))
	s.outsider().logIn("the other mechanism's password", as(ada, "one").AsSha512Mechanism(), badLogin).hungUp("after a wrong password")
	s.outsider().logIn("a mechanism that the user lacks", as(bob, "two").AsSha512Mechanism(), badLogin)
	s.outsider().logIn("an unknown user", as(s.name("eve"), "one").AsSha256Mechanism(), badLogin)
	s.outsider().logIn("acting as another", scram.Auth{Zid: superUser, User: ada, Pass: "one"}.AsSha256Mechanism(), badLogin)

	s.ask("a new password", upsert(credential(ada, scram256, "four")), outcome(served))
	s.outsider().logIn("the old password", as(ada, "one").AsSha256Mechanism(), badLogin)
	s.outsider().logIn("the new password", as(ada, "four").AsSha256Mechanism(), served)
	s.ask("delete", forget(ada, scram256), outcome(served))
	s.ask("delete again", forget(ada, scram256), outcome(noSuchUser))
	s.outsider().logIn("a deleted password", as(ada, "four").AsSha256Mechanism(), badLogin)
	early.ask("a session outlives its password", metadata(t.name), outcome(served))
	s.ask("what is left", describeUsers(ada), lists("CredentialInfos", "2"))
	s.ask("delete the last", forget(ada, scram512), outcome(served))
	s.ask("who is left", describeUsers(), lists("Results", "bob,="))
}

func badSCRAMUsers(s *script) {
	ada, bob := credential(s.name("ada"), scram256, "one"), credential(s.name("bob"), scram256, "two")
	try := func(step, want string, edit func(*upsertion)) {
		s.t.Helper()
		s.ask(step, upsert(*with(new(ada), edit)), outcome(want))
	}
	try("no name", unacceptable, func(u *upsertion) { u.Name = "" })
	try("mechanism 0", noSuchMechanism, func(u *upsertion) { u.Mechanism = 0 })
	try("mechanism 3", noSuchMechanism, func(u *upsertion) { u.Mechanism = 3 })
	try("too few iterations", unacceptable, func(u *upsertion) { u.Iterations-- })
	try("iterations left to the broker", unacceptable, func(u *upsertion) { u.Iterations = -1 })
	try("too many iterations", unacceptable, func(u *upsertion) { u.Iterations = 16385 })
	s.ask("delete no name", forget("", scram256), outcome(unacceptable))
	s.ask("delete mechanism 3", forget(ada.Name, 3), outcome(noSuchMechanism))
	s.ask("nothing", upsert(), outcome(served), lists("Results"))
	s.ask("one twice", upsert(ada, ada, bob), outcomeOf("ada", userRepeated), outcomeOf("bob", served))
	s.ask("two mechanisms at once", upsert(ada, credential(ada.Name, scram512, "one")), outcome(userRepeated))
	s.ask("set and delete at once", joined(upsert(bob), forget(bob.Name, scram256)), outcome(userRepeated))
	s.ask("who was created", describeUsers(), lists("Results", "bob"))
	try("the most iterations", served, func(u *upsertion) { u.Iterations = 16384 })
	s.ask("its iterations", describeUsers(ada.Name), field("*.Iterations", 16384))
}
