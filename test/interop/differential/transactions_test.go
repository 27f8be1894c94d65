package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var transactionScenarios = []scenario{
	{"transactional ids", transactionalIDs, each(kmsg.InitProducerID)},
	{"transaction steps", transactionSteps, each(kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.EndTxn)},
	{"transaction timeout", transactionTimeout, nil},
	{"transactional batches", transactionalBatches, each(kmsg.Produce)},
	{"isolation", isolation, each(kmsg.Fetch, kmsg.ListOffsets)},
	{"offsets in a transaction", offsetsInTransaction, each(kmsg.TxnOffsetCommit)},
	{"forced markers", forcedMarkers, each(kmsg.WriteTxnMarkers)},
	{"list transactions", listTransactions, each(kmsg.ListTransactions)},
}

// oneSegment keeps Kafka from rolling a log at each marker, which is years
// younger than the records. One of its fetches reads one segment.
const oneSegment = "segment.ms=9223372036854775807"

func transactionalIDs(s *script) {
	t := s.topic("t", 1, oneSegment)
	first := s.transactor("x")
	s.ask("no timeout", initTransactions(first.name, 0))
	s.ask("too long a timeout", initTransactions(first.name, 900_001))
	s.ask("as it began", first.describe())
	second := s.transactorBy("taken over", initTransactions(first.name, 900_000)).write(t, keyed("a"))
	third := s.transactorBy("taken over in a transaction", initTransactions(first.name, transactionTimeoutMillis))
	s.ask("the fenced one commits", second.end(true))
	s.ask("what the fence left", committedOnly(fetch(t, from(0, 0))))
	if !s.since(kmsg.InitProducerID, 3) {
		return
	}
	fourth := s.transactorBy("a new epoch", third.renew())
	s.ask("the same request again", third.renew())
	s.ask("an older epoch", second.renew())
	s.ask("a later epoch", fourth.but(func(x *transactor) { x.epoch++ }).renew())
	s.ask("another producer id", fourth.but(func(x *transactor) { x.id += 1 << 40 }).renew())
	s.transactorBy("an id that has expired", fourth.but(func(x *transactor) { x.name = s.name("expired") }).renew())
	s.transactorBy("a new epoch in a transaction", fourth.write(t, keyed("b")).renew())
	s.ask("as it ended", first.describe())
}

func transactionSteps(s *script) {
	t := s.topic("t", 3, oneSegment)
	s.transactor("x")
	x := s.transactor("x") // so that there is a past epoch
	s.ask("commit nothing", x.end(true))
	s.ask("abort nothing", x.end(false))
	s.ask("unknown partitions", x.add(t, 0, 3, -1))
	s.ask("unknown topic", x.add(s.unknownTopic(), 0))
	s.ask("none was added", x.describe())
	s.ask("add", x.add(t, 2))
	s.ask("add again", x.add(t, 2))
	s.ask("open", x.describe())
	s.ask("add a group", x.addGroup(s.name("g")))
	for _, impostor := range impostors {
		y := x.but(impostor.edit)
		s.ask("add, "+impostor.name, y.add(t, 0))
		s.ask("add a group, "+impostor.name, y.addGroup(s.name("g")))
		s.ask("commit, "+impostor.name, y.end(true))
	}
	for _, commit := range []bool{true, false} {
		s.must(x.add(t, 0))
		s.ask(fmt.Sprint("end, ", commit), x.end(commit))
		x.await(map[bool]string{true: "CompleteCommit", false: "CompleteAbort"}[commit])
		s.ask(fmt.Sprint("end again, ", commit), x.end(commit))
		s.ask(fmt.Sprint("the opposite, ", commit), x.end(!commit))
		s.ask(fmt.Sprint("ended, ", commit), x.describe())
	}
	s.ask("markers alone", committedOnly(fetch(t, from(0, 0), from(1, 0), from(2, 0))))
	s.ask("describe others", &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.name("unknown"), ""}})

	s.must(x.add(t, 0))
	s.must(deleteTopics(topic{name: t.name}))
	s.ask("commit into a deleted topic", x.end(true))
	x.await("CompleteCommit")
	s.ask("an internal topic", x.add(topic{name: offsetsTopic}, 0))
}

func transactionTimeout(s *script) {
	t := s.topic("t", 1, oneSegment)
	x := s.transactorBy("x starts", initTransactions(s.name("x"), 1))
	s.must(x.add(t, 0))
	x.await("CompleteAbort")
	s.ask("aborted", x.describe())
	s.ask("its marker", committedOnly(fetch(t, from(0, 0))))
	s.ask("produce", x.produce(t, keyed("a")))
	s.ask("commit", x.end(true))
	s.ask("abort", x.end(false))
	s.ask("a new epoch", x.renew())
	s.ask("renewed", x.describe())
}

func transactionalBatches(s *script) {
	if !s.since(kmsg.Produce, 3) { // the first with a transactional id
		return
	}
	t, other := s.topic("t", 1, oneSegment), s.topic("other", 1, oneSegment)
	s.transactor("x")
	x := s.transactor("x")
	s.ask("before any transaction", x.produce(t, keyed("a")))
	s.must(x.add(other, 0))
	s.ask("to a partition that was not added", x.produce(t, keyed("a")))
	s.must(x.add(t, 0))
	for _, impostor := range impostors {
		s.ask(impostor.name, x.but(impostor.edit).produce(t, keyed("a")))
	}
	s.ask("first", x.produce(t, keyed("a")))
	x.sequence++
	s.ask("second", x.produce(t, keyed("b")))
	x.sequence++
	s.ask("a gap", x.but(func(x *transactor) { x.sequence++ }).produce(t, keyed("c")))
	s.ask("past epoch, in the transaction", x.but(impostors[0].edit).produce(t, keyed("c")))
	s.ask("producers", describeProducers(t, 0))
	x.abort()
	s.ask("after the abort", x.produce(t, keyed("c")))
	s.ask("what was stored", committedOnly(fetch(t, from(0, 0))))
}

func committedOnly(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.IsolationLevel = 1
	return req
}

func isolation(s *script) {
	t := s.topic("t", 1, oneSegment)
	x, y := s.transactor("x"), s.transactor("y")
	x.write(t, at(past+1)).commit() // 0, 1
	x.write(t, at(past+2))          // 2
	y.write(t, at(past+3)).abort()  // 3, 4
	x.abort()                       // 5
	y.write(t, at(past+4))          // 6, and open
	s.must(produce(t, 0, plain(at(past+5))))
	s.ask("uncommitted", fetch(t, from(0, 0)))
	for _, offset := range []int64{0, 3, 5, 6, 7, 8, 9} {
		s.ask(fmt.Sprint("committed from ", offset), committedOnly(fetch(t, from(0, offset))))
	}
	for level := range int8(2) {
		for _, time := range []int64{latest, earliest, past + 1} {
			s.ask(fmt.Sprint("level ", level, " at ", time), with(listOffsets(t, time, 0), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = level }))
		}
	}

	// Markers have the broker's time, so a search past the stable offset needs a log without them.
	open := s.topic("open", 1, oneSegment)
	x.but(func(x *transactor) { x.sequence = 0 }).write(open, at(past+1))
	for _, time := range []int64{past, -3} {
		s.ask(fmt.Sprint("an open transaction at ", time), with(listOffsets(open, time, 0), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
	}
}

func offsetsInTransaction(s *script) {
	t := s.topic("t", 3, oneSegment)
	s.transactor("x")
	x, ada, outsider := s.transactor("x"), s.member("g", "ada"), s.member("g", "eve")
	show := func(step string) {
		for _, stable := range []bool{false, true} {
			s.ask(fmt.Sprint(step, ", stable ", stable), with(fetchOffsets(ada.group, t), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = stable }))
			s.ask(fmt.Sprint(step, ", all, stable ", stable), with(fetchOffsets(ada.group), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = stable }))
		}
	}
	s.ask("before the group is added", x.commitFor(outsider, t, offset(0, 1)))
	s.must(x.add(t, 0))
	s.ask("before the group is added to an open transaction", x.commitFor(outsider, t, offset(0, 1)))
	s.must(x.addGroup(ada.group))
	for _, impostor := range impostors {
		s.ask(impostor.name, x.but(impostor.edit).commitFor(outsider, t, offset(0, 3)))
	}
	s.ask("with a generation, in an unknown group", x.commitFor(outsider.but(func(m *member) { m.generation = 1 }), t, offset(0, 1)))
	s.must(outsider.commit(t, offset(0, 2)))
	long := committed{Partition: 2, Metadata: new(strings.Repeat("x", 4097))}
	s.ask("good and bad together", x.commitFor(outsider, t, offset(0, 4), committed{Partition: 1, Offset: 4, LeaderEpoch: 2, Metadata: new("a note")}, long, offset(3, 4)))
	s.ask("unknown topic", x.commitFor(outsider, s.unknownTopic(), offset(0, 1)))
	show("pending")
	s.must(outsider.commit(t, offset(0, 5)))
	show("overtaken")
	x.commit()
	show("committed")
	s.ask("after the commit", x.commitFor(outsider, t, offset(0, 6)))

	s.must(x.addGroup(ada.group))
	ada.join("ada joins")
	s.ask("before the sync", x.commitFor(ada, t, offset(0, 7)))
	s.must(ada.sync(ada))
	s.ask("past generation", x.commitFor(ada.but(pastGeneration), t, offset(0, 8)))
	s.ask("unknown id", x.commitFor(ada.but(stranger), t, offset(0, 9)))
	s.ask("from outside", x.commitFor(outsider, t, offset(0, 10)))
	x.abort()
	show("aborted")

	s.must(ada.leave())
	s.must(x.addGroup(ada.group))
	s.must(x.commitFor(outsider, t, offset(0, 11), offset(2, 11)))
	s.ask("delete the group", &kmsg.DeleteGroupsRequest{Groups: []string{ada.group}})
	x.commit()
	show("deleted")
}

func describeProducers(t topic, partitions ...int32) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: partitions}}}
}

func forceAbort(x *transactor, coordinatorEpoch int32, t topic, partitions ...int32) *kmsg.WriteTxnMarkersRequest {
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: x.id, ProducerEpoch: x.epoch, CoordinatorEpoch: coordinatorEpoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: partitions}},
	}}}
}

func forcedMarkers(s *script) {
	t := s.topic("t", 2, oneSegment)
	s.transactor("x")
	x := s.transactor("x").write(t, keyed("a", "b"))
	s.ask("producers", describeProducers(t, 0, 1, 2))
	s.ask("producers of an unknown topic", describeProducers(s.unknownTopic(), 0))
	s.ask("past epoch", forceAbort(x.but(impostors[0].edit), 0, t, 0))
	s.ask("unknown topic", forceAbort(x, 0, s.unknownTopic(), 0))
	s.ask("abort", forceAbort(x, 0, t, 0, 2))
	s.ask("past coordinator", forceAbort(x, -1, t, 0))
	s.ask("producers afterwards", describeProducers(t, 0))
	s.ask("what is left", committedOnly(fetch(t, from(0, 0))))
}

func listTransactions(s *script) {
	t := s.topic("t", 1, oneSegment)
	idle, open, done := s.transactor("idle"), s.transactor("open").write(t, keyed("a")), s.transactor("done").write(t, keyed("b"))
	done.commit()
	list := func(step string, edit func(*kmsg.ListTransactionsRequest)) {
		req := &kmsg.ListTransactionsRequest{ProducerIDFilters: []int64{idle.id, open.id, done.id}, DurationFilterMillis: -1}
		s.ask(step, with(req, edit))
	}
	list("all", func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = nil })
	list("by producer", func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{open.id, -5} })
	list("by state", func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing", "Empty", "Dead"} })
	list("by an unknown state", func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"ongoing"} })
	list("by duration", func(r *kmsg.ListTransactionsRequest) { r.DurationFilterMillis = day })
	for _, pattern := range []string{".*(open|done)", "open", "", "("} {
		list("by the pattern "+pattern, func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = &pattern })
	}
}
