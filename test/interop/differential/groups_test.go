package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var membership = each(kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup)

var membershipScenarios = []scenario{
	{"find coordinator", findCoordinators, each(kmsg.FindCoordinator)},
	{"rebalance", rebalance, membership},
	{"bad members", badMembers, membership},
	{"static members", staticMembers, each(kmsg.JoinGroup)},
	{name: "timeouts", run: timeouts},
	{"group admin", groupAdmin, each(kmsg.DescribeGroups, kmsg.ListGroups, kmsg.DeleteGroups)},
}

func findCoordinator(kind int8, keys ...string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: keys[0], CoordinatorKeys: keys}
}

func findCoordinators(s *script) {
	s.ask("groups", findCoordinator(0, s.name("a"), s.name("b")))
	s.ask("an empty name", findCoordinator(0, ""))
	s.ask("unknown type", findCoordinator(9, s.name("a")))
	s.ask("a share partition with a bad key", findCoordinator(2, s.name("a")))
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

func rebalance(s *script) {
	ada, bob := s.member("g", "ada"), s.member("g", "bob")
	bob.protocols = []string{"other", "sticky"}
	ada.join("ada joins")
	s.ask("a heartbeat before the sync", ada.heartbeat())
	s.ask("ada syncs", ada.sync(ada))
	s.ask("ada syncs again", ada.sync())
	s.ask("a heartbeat", ada.heartbeat())

	bobJoined := bob.beginJoin("bob joins")
	ada.awaitRebalance()
	s.ask("a sync in mid-rebalance", ada.sync(ada))
	ada.join("ada joins again")
	bobJoined()
	bob.join("bob repeats his join")
	ada.join("ada repeats her join")
	bobSynced := s.begin("bob syncs", bob.sync())
	s.ask("ada leaves herself out", ada.sync(bob, bob.but(stranger)))
	bobSynced()
	s.ask("stable", describeGroups(ada.group))

	bob.join("a follower joins unchanged")
	s.ask("which starts no rebalance", ada.heartbeat())
	bob.metadata = []byte("new")
	bobJoined = bob.beginJoin("a follower joins changed")
	ada.awaitRebalance()
	s.ask("the leader leaves", ada.leave())
	bobJoined()
	s.ask("bob leads", bob.sync(bob))
	s.ask("a heartbeat after leaving", ada.heartbeat())
	s.ask("leaving twice", ada.leave())

	bob.join("a leader joins unchanged")
	s.ask("the last leaves", bob.leave())
	s.ask("empty", describeGroups(ada.group))
	s.ask("a heartbeat in an empty group", bob.heartbeat())
	s.member("g", "eve").but(func(m *member) { m.kind = "another" }).join("another kind takes an empty group")
}

func badMembers(s *script) {
	s.alias("stranger", "stranger")
	ada, bob := s.member("g", "ada").settle(), s.member("g", "bob")
	for _, bad := range []struct {
		name string
		edit func(*member)
	}{
		{"no group", noGroup},
		{"short session", func(m *member) { m.session = 99 }},
		{"long session", func(m *member) { m.session = 1_800_001 }},
		{"no kind", func(m *member) { m.kind = "" }},
		{"another kind", func(m *member) { m.kind = "another" }},
		{"no protocols", func(m *member) { m.protocols = nil }},
		{"no common protocol", func(m *member) { m.protocols = []string{"other"} }},
		{"unknown id", stranger},
		{"unknown id and group", func(m *member) { stranger(m); unknownGroup(m) }},
		{"no protocols, in a new group", func(m *member) { m.group, m.protocols = s.name("new"), nil }},
	} {
		s.ask("join: "+bad.name, bob.but(bad.edit).joinRequest())
	}
	s.ask("join: a member changes its kind", ada.but(func(m *member) { m.kind = "another" }).joinRequest())

	for _, bad := range []struct {
		name string
		edit func(*member)
	}{
		{"no group", noGroup}, {"unknown group", unknownGroup}, {"unknown id", stranger}, {"no id", func(m *member) { m.id = "" }},
	} {
		s.ask("sync: "+bad.name, ada.but(bad.edit).sync())
		s.ask("heartbeat: "+bad.name, ada.but(bad.edit).heartbeat())
		s.ask("leave: "+bad.name, ada.but(bad.edit).leave())
	}
	s.ask("sync: past generation", ada.but(pastGeneration).sync())
	s.ask("sync: next generation", ada.but(nextGeneration).sync())
	s.ask("sync: another kind", ada.but(func(m *member) { m.kind = "another" }).sync())
	s.ask("sync: another protocol", ada.but(func(m *member) { m.protocol = "sticky" }).sync())
	s.ask("heartbeat: past generation", ada.but(pastGeneration).heartbeat())
	s.ask("heartbeat: next generation", ada.but(nextGeneration).heartbeat())
	s.ask("none of it has disturbed the group", ada.heartbeat())

	if s.since(kmsg.JoinGroup, 4) {
		bob.learn(s.ask("an id is handed out", bob.joinRequest()))
		s.ask("it is no member yet", bob.heartbeat())
		s.ask("it may leave", bob.leave())
	}
	s.ask("leave: good and bad together", ada.leave(ada.but(stranger)))
}

func staticMembers(s *script) {
	if !s.since(kmsg.JoinGroup, 5) {
		return
	}
	s.alias("stranger", "stranger")
	static := func(name, instance string) *member {
		return with(s.member("g", name), func(m *member) { m.instance, m.metadata = &instance, []byte(instance) })
	}
	ada, bob := static("ada", "one").settle(), static("bob", "two")
	bobJoined := bob.beginJoin("bob joins")
	ada.awaitRebalance()
	ada.join("ada joins again")
	bobJoined()
	s.ask("ada assigns", ada.sync(ada, bob))
	s.ask("bob syncs", bob.sync())

	newBob, newAda := static("new bob", "two"), static("new ada", "one")
	newBob.join("a follower restarts")
	s.ask("it has its old assignment", newBob.sync())
	newAda.join("the leader restarts")
	s.ask("its assignment is ignored", newAda.sync(newAda))
	s.ask("with no rebalance", describeGroups(ada.group))

	s.ask("fenced: join", bob.joinRequest())
	s.ask("fenced: sync", bob.sync())
	s.ask("fenced: heartbeat", bob.heartbeat())
	s.ask("fenced: commit", bob.commit(s.topic("t", 1), offset(0, 1)))
	s.ask("fenced: leave", bob.leave())
	unknown := newBob.but(func(m *member) { m.instance = new("three") })
	s.ask("unknown instance: join", unknown.joinRequest())
	s.ask("unknown instance: heartbeat", unknown.heartbeat())
	s.ask("unknown instance: leave", unknown.leave())
	s.ask("a heartbeat without the instance", newBob.but(func(m *member) { m.instance = nil }).heartbeat())

	s.ask("removed by instance alone", newBob.but(func(m *member) { m.id = "" }).leave())
	newAda.join("the rest join again")
	s.ask("and sync", newAda.sync(newAda))
	with(static("third ada", "one"), func(m *member) { m.protocols = []string{"sticky"} }).join("a restart changes the protocol")
}

// timeouts shortens them only in a member's last request, so that no other has to be quick.
func timeouts(s *script) {
	silent, late := s.member("silent", "ada").settle(), s.member("late", "bob").settle()
	silent.session, late.rebalance = 100, 100
	for _, m := range []*member{silent, late} {
		m.join(m.name + " joins again, and says no more")
		s.until(func() error {
			if state := s.must(describeGroups(m.group)).(*kmsg.DescribeGroupsResponse).Groups[0].State; state != "Empty" {
				return fmt.Errorf("the group of %s is %s", m.name, state)
			}
			return nil
		})
		s.ask(m.name+" is out", m.heartbeat())
	}
}

func groupAdmin(s *script) {
	t := s.topic("t", 1)
	stable := with(s.member("stable", "ada"), func(m *member) { m.instance = new("one") }).settle()
	s.member("completing", "bob").join("bob joins")
	waiting := s.member("preparing", "carl").settle()
	finish := s.member("preparing", "dan").beginJoin("dan joins")
	waiting.awaitRebalance()
	simple := s.member("simple", "eve")
	s.must(simple.commit(t, offset(0, 1)))

	groups := []string{stable.group, s.name("completing"), waiting.group, simple.group, s.name("unknown"), ""}
	s.ask("describe", describeGroups(groups...))
	s.ask("describe operations", with(describeGroups(simple.group, s.name("unknown")), func(r *kmsg.DescribeGroupsRequest) { r.IncludeAuthorizedOperations = true }))
	s.ask("describe one twice", describeGroups(simple.group, simple.group))
	s.ask("describe none", describeGroups())
	s.ask("list", &kmsg.ListGroupsRequest{})
	s.ask("list by state", &kmsg.ListGroupsRequest{StatesFilter: []string{"stable", "Empty", "no such state"}})
	s.ask("list the classic", &kmsg.ListGroupsRequest{TypesFilter: []string{"Classic"}})
	s.ask("list other types", &kmsg.ListGroupsRequest{TypesFilter: []string{"consumer", "no such type"}})

	s.ask("delete", &kmsg.DeleteGroupsRequest{Groups: groups})
	s.ask("delete again", &kmsg.DeleteGroupsRequest{Groups: []string{simple.group, simple.group}})
	s.ask("its offsets are gone", fetchOffsets(simple.group))
	s.ask("what is left", &kmsg.ListGroupsRequest{})
	s.must(waiting.leave())
	finish()
}
