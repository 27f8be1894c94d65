package main

import (
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/adminapi"
)

func TestStatusShowsALoneBrokerAndItsTopics(t *testing.T) {
	s := withBroker(t, nil)
	s.run("topic create a --partitions 2")
	s.run("topic create b --replication-factor 2")
	s.pipe("x\ny\n", "produce b").succeeds()
	s.shows("status", "Controller node 1 NODE", "1 "+s.broker.Addr(), "serving 3", "a 2 1 disk 0 b 1 2 journal 0")
	s.shows("status b", "END 0 1 2 journal 0 0 0 2")
	if status := decoded[adminapi.Status](t, s.run("status a --json")); len(status.Partitions) != 2 || status.Etcd != "" {
		t.Errorf("the status is %+v", status)
	}
	s.fails("status missing", `unknown topic "missing"`)
	s.fails("status a&topic=b", "unknown topic")
	newShell(t).fails("status", "--admin")
}

func TestStatusSaysWhenATopicsPartitionsDiffer(t *testing.T) {
	var out strings.Builder
	err := printStatus(&out, adminapi.Status{Partitions: []adminapi.PartitionStatus{
		{Topic: "t", ReplicationFactor: 1, Durability: adminapi.OnDisk},
		{Topic: "t", Partition: 1, ReplicationFactor: 2, Durability: adminapi.InBucket, Blocked: "bucket: down"},
	}}, false)
	if got := strings.Join(strings.Fields(out.String()), " "); err != nil || !strings.HasSuffix(got, "t 2 mixed mixed 1 t-1 is blocked: bucket: down") {
		t.Errorf("printed %q, %v", got, err)
	}
}

func TestAlteringTheFactorChangesWhereRecordsAreDurable(t *testing.T) {
	s := withBroker(t, nil)
	s.run("topic create t --partitions 2")
	s.pipe("k:before\n", "produce t -K :").succeeds()
	s.prints("topic alter t --replication-factor 3 --partitions 3", "Topic t has the replication factor 3.\nTopic t has 3 partitions.\n")
	s.shows("status", "t 3 3 journal 0")
	s.run("topic alter t -r 1")
	s.shows("status", "t 3 1 disk 0")
	s.prints("consume t", "before\n")

	s.fails("topic alter t -r 0", "give 1 or more")
	s.fails("topic alter t -r -1", "give 1 or more")
	s.fails("topic alter missing -r 2", "missing")
	s.fails("topic alter t -r 2 --partitions 1", "partitions")
	s.fails("topic alter t -r 2 -c retention.ms=soon", "retention.ms")
	s.shows("status", "t 3 1 disk 0")
}
