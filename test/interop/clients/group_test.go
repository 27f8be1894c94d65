package clients

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/must"
)

const (
	groupPartitions = 4
	waveRecords     = 25 // in each partition
)

// A group is a consumer group of one client's, named like its topic.
type group struct {
	*player
	members  []*driver // that are running
	everyone []*driver // that ever joined
	sent     []message
	end      int64 // of each partition
}

func consumeInAGroup(p *player) {
	p.createTopic(groupPartitions)
	g := &group{player: p}

	g.produce()
	first := g.join("first")
	g.awaitCommitted()

	// Records arrive while the second member forces a rebalance.
	second := g.join("second")
	for range 4 {
		g.produce()
	}
	shares := g.awaitBalance()
	if p.commitsLate {
		g.produce()
		g.awaitCommitted(shares[first.id]...)
		g.produce()
	}
	g.awaitCommitted()
	g.expectShared(g.produce())

	// The members outlive the broker, and go on from where they were.
	marks := []int{len(first.messages()), len(second.messages())}
	committed := g.end
	p.awaitRestart()
	g.produce()
	g.awaitCommitted()
	g.awaitBalance()
	for i, d := range g.members {
		for _, m := range d.messages()[marks[i]:] {
			if m.offset < committed {
				p.t.Fatalf("after the restart %s got %v again, though %d was committed", d.id, m, committed)
			}
		}
	}

	// One leaves, and the other takes its partitions.
	g.leave(second)
	g.produce()
	g.awaitCommitted()
	g.leave(first)

	// A newcomer resumes from offsets that have been only in the bucket.
	unread := g.produce()
	p.awaitRestart()
	third := g.join("third")
	g.awaitCommitted()
	g.leave(third)
	if err := difference(inOrder(third.messages()), unread); err != nil {
		p.t.Errorf("%s did not resume at the committed offsets: %v", third.id, err)
	}
}

func (g *group) join(role string) *driver {
	g.t.Helper()
	d := g.start(role, "", "join", g.topic())
	g.members, g.everyone = append(g.members, d), append(g.everyone, d)
	return d
}

func (g *group) leave(d *driver) {
	g.t.Helper()
	d.stop()
	g.members = slices.DeleteFunc(g.members, func(member *driver) bool { return member == d })
}

// produce sends a wave of records to every partition, and returns them in order.
func (g *group) produce() (wave []message) {
	g.t.Helper()
	var records []*kgo.Record
	for partition := range int32(groupPartitions) {
		for offset := g.end; offset < g.end+waveRecords; offset++ {
			m := message{partition, offset, fmt.Sprint("key-", offset), fmt.Sprint("value-", partition, "-", offset)}
			wave = append(wave, m)
			records = append(records, &kgo.Record{Topic: g.topic(), Partition: partition, Key: []byte(m.key), Value: []byte(m.value)})
		}
	}
	must.Pass(g.t, g.kafka.ProduceSync(g.t.Context(), records...).FirstErr())
	g.sent, g.end = inOrder(append(g.sent, wave...)), g.end+waveRecords
	return wave
}

// awaitCommitted waits until every record has been consumed, and committed in the given
// partitions or else in all. One may come twice, as any may whose partition moves before
// it is committed.
func (g *group) awaitCommitted(only ...int32) {
	g.t.Helper()
	g.await(g.members, func() error {
		var got []message
		for _, d := range g.everyone {
			got = append(got, d.messages()...)
		}
		if err := difference(slices.Compact(inOrder(got)), g.sent); err != nil {
			return fmt.Errorf("in what the members consumed, %w", err)
		}
		offsets, err := g.admin.FetchOffsets(g.t.Context(), g.topic())
		if err != nil {
			return err
		}
		for partition := range int32(groupPartitions) {
			if o, _ := offsets.Lookup(g.topic(), partition); o.At != g.end && (only == nil || slices.Contains(only, partition)) {
				return fmt.Errorf("partition %d is committed at %d, want %d", partition, o.At, g.end)
			}
		}
		return nil
	})
}

// awaitBalance waits until the group is stable, and each member has an equal share.
// It returns the shares by client id.
func (g *group) awaitBalance() map[string][]int32 {
	g.t.Helper()
	shares := map[string][]int32{}
	g.await(g.members, func() error {
		groups, err := g.admin.DescribeGroups(g.t.Context(), g.topic())
		if err != nil {
			return err
		}
		described := groups[g.topic()]
		if described.State != "Stable" || len(described.Members) != len(g.members) {
			return fmt.Errorf("the group is %s with %d members, want %d", described.State, len(described.Members), len(g.members))
		}
		for _, m := range described.Members {
			if shares[m.ClientID] = assigned(m); len(shares[m.ClientID]) != groupPartitions/len(g.members) {
				return fmt.Errorf("%s has partitions %v", m.ClientID, shares[m.ClientID])
			}
		}
		return nil
	})
	return shares
}

func assigned(m kadm.DescribedGroupMember) (partitions []int32) {
	if assignment, ok := m.Assigned.AsConsumer(); ok {
		for _, topic := range assignment.Topics {
			partitions = append(partitions, topic.Partitions...)
		}
	}
	return partitions
}

// expectShared requires each member to consume an equal part of the last wave.
func (g *group) expectShared(wave []message) {
	g.t.Helper()
	g.awaitCommitted()
	for _, d := range g.members {
		got := slices.DeleteFunc(d.messages(), func(m message) bool { return m.offset < wave[0].offset })
		if len(got) != len(wave)/len(g.members) {
			g.t.Fatalf("%s got %d of %d records, in a group of %d", d.id, len(got), len(wave), len(g.members))
		}
	}
}

func inOrder(messages []message) []message {
	slices.SortFunc(messages, func(a, b message) int {
		return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
	})
	return messages
}
