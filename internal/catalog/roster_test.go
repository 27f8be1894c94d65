package catalog_test

import (
	"slices"
	"testing"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/uid"
)

var (
	disk, otherDisk = uid.ID{1}, uid.ID{2}

	earlier   = catalog.Incarnation{Node: 1, Number: 4, Dir: disk}
	asked     = catalog.Incarnation{Node: 1, Number: 5, Dir: disk}
	restarted = catalog.Incarnation{Node: 1, Number: 6, Dir: disk}
	standIn   = catalog.Incarnation{Node: 1, Number: 6, Dir: otherDisk}
	renamed   = catalog.Incarnation{Node: 2, Number: 6, Dir: disk}
)

// A verdict is what a roster of one record should say of the incarnation asked.
type verdict struct {
	name   string
	record catalog.Broker
	want   bool
}

func judge(t *testing.T, question func(catalog.Roster) bool, verdicts []verdict) {
	t.Helper()
	if question(nil) {
		t.Error("it holds without any record")
	}
	for _, v := range verdicts {
		if got := question(catalog.Roster{v.record.Node: &v.record}); got != v.want {
			t.Errorf("%s: got %v", v.name, got)
		}
	}
}

func TestAnIncarnationIsFinishedOnceStoppedDrainedOrFollowed(t *testing.T) {
	judge(t, func(r catalog.Roster) bool { return r.Finished(asked) }, []verdict{
		{"running", catalog.Broker{Incarnation: asked, State: catalog.Running}, false},
		{"fenced", catalog.Broker{Incarnation: asked, State: catalog.Fenced}, false},
		{"drained", catalog.Broker{Incarnation: asked, State: catalog.Drained}, true},
		{"stopped", catalog.Broker{Incarnation: asked, State: catalog.Stopped}, true},
		{"followed", catalog.Broker{Incarnation: standIn, State: catalog.Running}, true},
		{"an old record", catalog.Broker{Incarnation: earlier, State: catalog.Stopped}, false},
		{"another node", catalog.Broker{Incarnation: renamed, State: catalog.Stopped}, false},
	})
}

func TestAJournalIsTrimmedOnlyByItsOwnRecord(t *testing.T) {
	judge(t, func(r catalog.Roster) bool { return r.Trimmed(asked, 10) }, []verdict{
		{"short of it", catalog.Broker{Incarnation: asked, State: catalog.Fenced, Journal: catalog.Journal{Trim: 9}}, false},
		{"at it", catalog.Broker{Incarnation: asked, State: catalog.Running, Journal: catalog.Journal{Trim: 10}}, true},
		{"drained", catalog.Broker{Incarnation: asked, State: catalog.Drained}, true},
		{"an old record", catalog.Broker{Incarnation: earlier, State: catalog.Running, Journal: catalog.Journal{Trim: 10}}, false},
	})
}

func TestADirectoryIsTidiedByALaterRunOrAnEmptyStop(t *testing.T) {
	judge(t, func(r catalog.Roster) bool { return r.Tidied(asked, "t-0") }, []verdict{
		{"but for this head", catalog.Broker{Incarnation: restarted, Tidied: 6, Kept: []string{"t-0"}}, false},
		{"but for another", catalog.Broker{Incarnation: restarted, Tidied: 6, Kept: []string{"t-1"}}, true},
		{"by itself", catalog.Broker{Incarnation: asked, Tidied: 5}, false},
		{"restarted", catalog.Broker{Incarnation: restarted, Tidied: 5}, false},
		{"restarted and tidied", catalog.Broker{Incarnation: restarted, Tidied: 6}, true},
		{"as another node", catalog.Broker{Incarnation: renamed, Tidied: 6}, true},
		{"another directory", catalog.Broker{Incarnation: standIn, Tidied: 6, Empty: true}, false},
		{"stopped empty", catalog.Broker{Incarnation: asked, Empty: true}, true},
		{"stopped empty before", catalog.Broker{Incarnation: earlier, Empty: true}, false},
	})
}

func TestADirectoryIsAwaitedUntilItStopsCleanlyOrIsGivenUp(t *testing.T) {
	judge(t, func(r catalog.Roster) bool { return r.Awaited(disk) }, []verdict{
		{"running", catalog.Broker{Incarnation: asked, State: catalog.Running}, true},
		{"drained", catalog.Broker{Incarnation: asked, State: catalog.Drained}, true},
		{"written off", catalog.Broker{Incarnation: asked, State: catalog.Drained, WrittenOff: []uid.ID{disk}}, true},
		{"behind a stand-in", catalog.Broker{Incarnation: standIn, State: catalog.Stopped, Awaited: []catalog.Incarnation{asked}}, true},
		{"stopped", catalog.Broker{Incarnation: asked, State: catalog.Stopped}, false},
		{"given up", catalog.Broker{Incarnation: asked, State: catalog.Drained, Retired: []uid.ID{disk}}, false},
	})
}

func TestAnErasureMustHearFromAClustersDirectoryUnlessItIsWrittenOff(t *testing.T) {
	judge(t, func(r catalog.Roster) bool { return r.Answerable(disk) }, []verdict{
		{"drained", catalog.Broker{Incarnation: asked, State: catalog.Drained, Address: "a"}, true},
		{"stopped", catalog.Broker{Incarnation: asked, State: catalog.Stopped, Address: "a"}, true},
		{"stopped before there was a cluster", catalog.Broker{Incarnation: asked, State: catalog.Stopped}, false},
		{"replaced after a clean stop", catalog.Broker{Incarnation: standIn, State: catalog.Running, Address: "a"}, false},
		{"written off", catalog.Broker{Incarnation: asked, State: catalog.Drained, Address: "a", WrittenOff: []uid.ID{disk}}, false},
		{"given up", catalog.Broker{Incarnation: asked, State: catalog.Drained, Address: "a", Retired: []uid.ID{disk}}, false},
	})
}

func TestADeletedTopicMayBeOnAnyDirectoryThatHasNotSaidOtherwise(t *testing.T) {
	judge(t, func(r catalog.Roster) bool { return slices.Contains(r.Holding(catalog.Deletion{Number: 3}), asked) }, []verdict{
		{"behind", catalog.Broker{Incarnation: asked, Purged: 2}, true},
		{"purged", catalog.Broker{Incarnation: asked, Purged: 3}, false},
		{"stopped empty", catalog.Broker{Incarnation: asked, Empty: true}, false},
		{"behind a stand-in", catalog.Broker{Incarnation: standIn, Purged: 3, Awaited: []catalog.Incarnation{asked}}, true},
	})
}
