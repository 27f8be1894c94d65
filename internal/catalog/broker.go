package catalog

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/register"
	"github.com/firnlog/firn/internal/uid"
	"github.com/firnlog/firn/objectstore"
)

// An Incarnation is one run of a broker on one data directory.
type Incarnation struct {
	Node   int32  `json:"node"`
	Number int64  `json:"incarnation"` // rises with every start of the node
	Dir    uid.ID `json:"dir"`
}

// BrokerState says what became of a node's last incarnation.
type BrokerState string

// The states of a broker record.
const (
	// Running also covers a crash: its disk may hold records that the bucket lacks.
	Running BrokerState = "running"
	// Stopped means that everything it acknowledged is in the bucket.
	Stopped BrokerState = "stopped"
	// Replaced means that the operator has given up its disk.
	Replaced BrokerState = "replaced"
)

// A Broker is the record of one node id.
type Broker struct {
	Incarnation
	State BrokerState `json:"state"`
	// Retired lists the data directories that were given up. They can never
	// return, because their offsets have since been given to other records.
	Retired []uid.ID `json:"retired,omitempty"`
}

// BrokerRegister holds a broker record.
type BrokerRegister = register.Register[Broker, *Broker]

// Clone implements register.Value.
func (b *Broker) Clone() *Broker {
	next := *b
	next.Retired = slices.Clone(b.Retired)
	return &next
}

// Check implements register.Value.
func (b *Broker) Check() error {
	if b.State != Running && b.State != Stopped && b.State != Replaced {
		return format.Corruptf("unknown broker state %q", b.State)
	}
	return nil
}

// NewBroker returns the register of a node that has no record yet.
func NewBroker(b objectstore.Bucket, node int32) *BrokerRegister {
	initial := &Broker{Incarnation: Incarnation{Node: node}, State: Stopped}
	return register.New(b, brokerKey(node), initial)
}

func brokerKey(node int32) string { return brokersPrefix + strconv.Itoa(int(node)) }

// ReadBroker returns a node's record.
func ReadBroker(ctx context.Context, b objectstore.Bucket, node int32) (*Broker, error) {
	r, err := register.Open[Broker](ctx, b, brokerKey(node))
	if err != nil {
		return nil, err
	}
	return r.Load(), nil
}

// OpenBrokers reads every broker record.
func OpenBrokers(ctx context.Context, b objectstore.Bucket) (map[int32]*BrokerRegister, error) {
	brokers := map[int32]*BrokerRegister{}
	for object, err := range b.List(ctx, brokersPrefix) {
		if err != nil {
			return nil, fmt.Errorf("list the brokers of %s: %w", b, err)
		}
		if object.Key == brokersPrefix {
			continue // a folder made by a console
		}
		r, err := register.Open[Broker](ctx, b, object.Key)
		if err != nil {
			return nil, fmt.Errorf("read a broker record of %s: %w", b, err)
		}
		brokers[r.Load().Node] = r
	}
	return brokers, nil
}
