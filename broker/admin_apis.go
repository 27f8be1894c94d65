package broker

import "github.com/firnlog/firn/broker/internal/wire"

// adminAPIs lists what describes and changes topics and the cluster.
func (h *handlers) adminAPIs() []wire.API {
	return []wire.API{
		h.createTopicsAPI(),
		h.deleteTopicsAPI(),
		h.describeConfigsAPI(),
		h.describeLogDirsAPI(),
		h.incrementalAlterConfigsAPI(),
	}
}
