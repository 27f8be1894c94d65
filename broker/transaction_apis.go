package broker

import (
	"fmt"

	"github.com/firnlog/firn/broker/internal/wire"
)

// transactionAPIs lists what runs transactions, and what inspects and repairs them.
func (h *handlers) transactionAPIs() []wire.API {
	return []wire.API{
		h.addPartitionsToTxnAPI(),
		h.addOffsetsToTxnAPI(),
		h.txnOffsetCommitAPI(),
		h.endTxnAPI(),
		h.writeTxnMarkersAPI(),
		h.describeProducersAPI(),
		h.describeTransactionsAPI(),
		h.listTransactionsAPI(),
	}
}

// maxNamed bounds the markers or transactional ids of one request.
const maxNamed = 10_000

// checkNamed refuses a request that names more than maxNamed of something.
func checkNamed(n int, what string) error {
	if n > maxNamed {
		return fmt.Errorf("it names more than %d %s; split it", maxNamed, what)
	}
	return nil
}
