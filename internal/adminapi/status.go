package adminapi

import "strconv"

// StatusPath answers a GET with a Status. The query ?topic=NAME narrows it to one topic.
const StatusPath = "/api/v1/status"

// WriteOffPattern is the route that has erasures stop waiting for a node's absent
// data directories. It answers with an empty object.
const WriteOffPattern = "POST /api/v1/brokers/{node}/write-off"

// WriteOffPath returns the path of WriteOffPattern for a node.
func WriteOffPath(node int32) string {
	return "/api/v1/brokers/" + strconv.Itoa(int(node)) + "/write-off"
}

// Status is the cluster as one broker sees it.
type Status struct {
	ClusterID string `json:"cluster_id"`
	// Node is the broker that answers.
	Node       int32 `json:"node"`
	Controller int32 `json:"controller"`
	// Etcd is "connected", "unreachable", or empty if the broker runs alone.
	Etcd       string            `json:"etcd,omitempty"`
	Brokers    []BrokerStatus    `json:"brokers"`
	Partitions []PartitionStatus `json:"partitions"`
}

// BrokerStatus is a broker that runs, or that partitions wait for.
type BrokerStatus struct {
	Node    int32  `json:"node"`
	Address string `json:"address,omitempty"`
	Rack    string `json:"rack,omitempty"`
	// State is "joining", "serving", "leaving", "no-bucket" or "absent".
	State string `json:"state"`
	Leads int    `json:"leads"`
}

// The durabilities of a partition.
const (
	OnDisk   = "disk"
	InBucket = "journal"
)

// PartitionStatus is one partition, as its broker describes it.
type PartitionStatus struct {
	Topic             string `json:"topic"`
	Partition         int32  `json:"partition"`
	ReplicationFactor int    `json:"replication_factor"`
	// Durability is where an acknowledged record is sure to be.
	Durability string `json:"durability"`
	// Leader is -1 while no broker serves it.
	Leader  int32    `json:"leader"`
	Offsets *Offsets `json:"offsets,omitempty"`
	// Blocked says what is wrong, if anything.
	Blocked string `json:"blocked,omitempty"`
	// CopiesOn lists the former owners that may still have records which compaction,
	// retention or an erasure has removed.
	CopiesOn []int32 `json:"copies_on,omitempty"`
}

// Offsets are the landmarks of a partition.
type Offsets struct {
	Start int64 `json:"start"`
	// LocalStart is the first that is read from the disk.
	LocalStart int64 `json:"local_start"`
	// Uploaded is the first that is in no segment of the bucket.
	Uploaded int64 `json:"uploaded"`
	End      int64 `json:"end"`
}
