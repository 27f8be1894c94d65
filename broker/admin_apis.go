package broker

import "github.com/firnlog/firn/broker/internal/wire"

// adminAPIs lists what describes and changes topics and the cluster.
func (h *handlers) adminAPIs() []wire.API {
	return []wire.API{
		h.createTopicsAPI(),
		h.deleteTopicsAPI(),
		h.createPartitionsAPI(),
		h.deleteRecordsAPI(),
		h.describeConfigsAPI(),
		h.alterConfigsAPI(),
		h.incrementalAlterConfigsAPI(),
		h.describeClusterAPI(),
		h.describeTopicPartitionsAPI(),
		h.describeLogDirsAPI(),
		h.alterPartitionReassignmentsAPI(),
		h.listPartitionReassignmentsAPI(),
		h.electLeadersAPI(),
	}
}
