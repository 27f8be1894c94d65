package adminapi

import "github.com/firnlog/firn/internal/erasure"

// The paths of erasures. Keys travel only in the bodies of requests.
const (
	// ErasuresPath takes a POST of an erasure.Request, and answers 202 with the
	// first erasure.Receipt once the request is durable. A GET, which may have a
	// "limit" in its query, answers with Erasures.
	ErasuresPath = "/api/v1/erasures"
	// DryRunPath takes the same POST, and answers 200 with a receipt that only
	// counts, however long that takes.
	DryRunPath = ErasuresPath + "/dry-run"
)

// ErasurePath returns the path whose GET answers with one receipt.
func ErasurePath(id string) string { return ErasuresPath + "/" + id }

// How many of the latest erasures a list has, beside all that are not done.
const (
	DefaultErasures = 100
	MaxErasures     = 1000
)

// Erasures is a list of receipts, newest first.
type Erasures struct {
	Erasures []*erasure.Receipt `json:"erasures"`
}
