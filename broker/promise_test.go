package broker

import (
	"reflect"
	"slices"
	"testing"

	"github.com/firnlog/firn/broker/internal/cluster"
	"github.com/firnlog/firn/internal/testkit/promise"
)

// During a rolling upgrade, a field that one side has renamed reads as zero on the other.
func TestWhatBrokersTellEachOtherKeepsItsFields(t *testing.T) {
	fields := promise.Fields[cluster.Member]("etcd")
	for name, handler := range reflect.ValueOf(start(t).cluster).Elem().FieldByName("methods").Seq2() {
		answer := handler.FieldByName("direct").Elem().Type()
		fields = slices.Concat(fields, promise.FieldsOf(name.String()+"/question", answer.In(1)), promise.FieldsOf(name.String()+"/answer", answer.Out(0)))
	}
	promise.Keep(t, "testdata/promised-peers.txt", fields)
}
