package formats

import (
	"slices"
	"testing"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/testkit/promise"
)

// A sample cannot show the fields that only rare faults set. Before adding one, note
// that an older broker drops it when it rewrites the record.
func TestStoredRecordsKeepTheirFields(t *testing.T) {
	promise.Keep(t, "testdata/promised-fields.txt", slices.Concat(
		promise.Fields[catalog.Catalog]("catalog"),
		promise.Fields[catalog.Broker]("broker"),
		promise.Fields[tiering.Manifest]("manifest"),
		promise.Fields[erasure.Receipt]("receipt"),
		promise.Fields[erasure.Selectors]("selectors"),
	))
}
