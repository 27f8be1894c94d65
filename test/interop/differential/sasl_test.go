package differential

import "github.com/twmb/franz-go/pkg/kmsg"

var saslScenarios = []scenario{
	{"logins", logins, each(kmsg.SASLAuthenticate)},
	{"handshakes", handshakes, each(kmsg.SASLHandshake)},
	{name: "logins out of turn", run: loginsOutOfTurn},
	{name: "logging in again", run: loggingInAgain},
}

const (
	badLogin        = "SASL_AUTHENTICATION_FAILED"
	outOfTurn       = "ILLEGAL_SASL_STATE"
	noSuchMechanism = "UNSUPPORTED_SASL_MECHANISM"
)

// greeted returns an outsider whose handshake has been answered.
func (s *script) greeted(mechanism string) *user {
	u := s.outsider()
	s.check(firstError(u.send(handshake(mechanism))))
	return u
}

func (u *user) token() *kmsg.SASLAuthenticateRequest { return plainToken("", u.name, password(u.name)) }

// anyRequest needs no ACL.
func anyRequest() kmsg.Request { return kmsg.NewPtrDescribeClusterRequest() }

// guardedRequest needs Describe on the cluster.
func guardedRequest() kmsg.Request { return describeACLs(allOf("User:nobody")) }

func (u *user) hungUp(step string) {
	u.s.t.Helper()
	u.ask(step, anyRequest(), outcome(closed))
}

func logins(s *script) {
	name := s.user().name
	good := s.greeted("PLAIN")
	resp := good.ask("good", plainToken("", name, password(name)), outcome(served))
	if s.since(kmsg.SASLAuthenticate, 1) {
		s.expect("good", resp, field(".SessionLifetimeMillis", sessionMillis))
	}
	good.ask("once in", anyRequest(), outcome(served))
	s.greeted("PLAIN").ask("acting as oneself", plainToken(name, name, password(name)), outcome(served))

	for _, bad := range []struct {
		step, mechanism string
		token           *kmsg.SASLAuthenticateRequest
	}{
		{"a wrong password", "PLAIN", plainToken("", name, password(superUser))},
		{"the start of the password", "PLAIN", plainToken("", name, name)},
		{"no password", "PLAIN", plainToken("", name, "")},
		{"an unknown user", "PLAIN", plainToken("", "eve", password("eve"))},
		{"no user", "PLAIN", plainToken("", "", "")},
		{"acting as another", "PLAIN", plainToken(superUser, name, password(name))},
		{"a fourth part", "PLAIN", plainToken("", name, password(name)+"\x00")},
		{"one part", "PLAIN", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(name)}},
		{"no token", "PLAIN", &kmsg.SASLAuthenticateRequest{}},
		{"another mechanism's token", "SCRAM-SHA-256", plainToken("", name, password(name))},
	} {
		u := s.greeted(bad.mechanism)
		u.ask(bad.step, bad.token, outcome(badLogin))
		u.ask(bad.step+", then the right one", plainToken("", name, password(name)), outcome(closed))
	}
}

func handshakes(s *script) {
	for _, mechanism := range []string{"GSSAPI", "plain", ""} {
		u := s.outsider()
		u.ask("the mechanism "+mechanism, handshake(mechanism), outcome(noSuchMechanism), field(".SupportedMechanisms", "[PLAIN SCRAM-SHA-256 SCRAM-SHA-512]"))
		u.ask("another after "+mechanism, handshake("PLAIN"), outcome(closed))
	}
	anonymous := s.anonymous()
	anonymous.ask("on the plaintext listener", handshake("PLAIN"), outcome(outOfTurn))
	anonymous.ask("a token there", plainToken("", superUser, password(superUser)), outcome(outOfTurn))
	anonymous.ask("still anonymous", guardedRequest(), outcome(clusterRefused))
	if s.since(kmsg.SASLHandshake, 1) {
		return
	}

	// After version 0, a token travels in a frame with no header.
	type bare struct{ Token []byte }
	for _, try := range []struct{ step, password, token, then string }{
		{"a bare token", password(superUser), `""`, served},
		{"a bare token that is wrong", "guess", null, closed},
	} {
		u := s.greeted("PLAIN")
		u.conn.writeFrame(plainToken("", superUser, try.password).SASLAuthBytes)
		answer := bare{u.conn.readFrame(try.step)}
		s.note(try.step, kmsg.SASLHandshake, answer)
		s.expect(try.step, answer, field(".Token", try.token))
		u.ask("after "+try.step, guardedRequest(), outcome(try.then))
	}
}

func loginsOutOfTurn(s *script) {
	versions := &kmsg.ApiVersionsRequest{ClientSoftwareName: "a-client", ClientSoftwareVersion: "1.0"}
	known := s.user()

	u := s.outsider()
	u.ask("versions first", versions, outcome(served))
	u.ask("then a handshake", handshake("PLAIN"), outcome(served))
	u.ask("then a token", known.token(), outcome(served))
	u.ask("a second token", plainToken("", superUser, password(superUser)), outcome(outOfTurn))
	u.ask("which changes nothing", guardedRequest(), outcome(clusterRefused))

	u = s.outsider()
	u.send(versions)
	u.ask("versions twice", versions, outcome(s.kafkaOrFirn(closed, served)))

	u = s.greeted("PLAIN")
	u.ask("a second handshake", handshake("PLAIN"), outcome(outOfTurn))
	u.ask("a second handshake, then the token", known.token(), outcome(closed))

	for _, early := range []kmsg.Request{versions, guardedRequest()} {
		step := kmsg.NameForKey(early.Key()) + " in place of a token"
		u = s.greeted("PLAIN")
		u.ask(step, early, outcome(s.kafkaOrFirn(outOfTurn, closed)))
		u.ask(step+", then the token", known.token(), outcome(closed))
	}
}

func loggingInAgain(s *script) {
	again := func(step, mechanism, want string) *user {
		s.t.Helper()
		u := s.user(onCluster(opDescribe))
		u.ask(step+": handshake", handshake(mechanism), outcome(want))
		return u
	}
	u := again("the same user", "PLAIN", served)
	u.ask("the same user", u.token(), outcome(served), field(".SessionLifetimeMillis", sessionMillis))
	u.ask("keeps its rights", guardedRequest(), outcome(served))

	u = again("another user", "PLAIN", served)
	u.ask("another user", plainToken("", superUser, password(superUser)), outcome(badLogin))
	u.hungUp("after another user")

	u = again("a wrong password", "PLAIN", served)
	u.ask("a wrong password", plainToken("", u.name, "guess"), outcome(badLogin))
	u.hungUp("after a wrong password")

	again("another mechanism", "SCRAM-SHA-256", served).hungUp("after another mechanism")
	again("an unknown mechanism", "GSSAPI", s.kafkaOrFirn(closed, noSuchMechanism)).hungUp("after an unknown mechanism")
	again("no token", "PLAIN", served).ask("a request in place of a token", guardedRequest(), outcome(s.kafkaOrFirn(outOfTurn, closed)))
}
