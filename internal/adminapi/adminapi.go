// Package adminapi holds the paths and JSON bodies of the admin HTTP API, for
// the broker that serves it and the commands that call it.
package adminapi

import (
	"net/url"

	"github.com/firnlog/firn/internal/erasure"
)

// CompactPattern is the route that compacts a topic now. It answers with an
// Error, or with status 200 and a stream of CompactEvents, one a line.
const CompactPattern = "POST /api/v1/topics/{topic}/compact"

// CompactPath returns the path of CompactPattern for a topic.
func CompactPath(topic string) string {
	return "/api/v1/topics/" + url.PathEscape(topic) + "/compact"
}

// Error is the body of an answer whose status is 400 or more.
type Error struct {
	Error string `json:"error"`
}

// CompactEvent is one line of the answer to a compact request. Each partition
// has any number with Progress, then one with Result or Error. The last line
// has only Finished: a stream that ends without it was cut.
type CompactEvent struct {
	Partition *int32 `json:"partition,omitempty"`
	*erasure.Progress
	Result   *CompactResult `json:"result,omitempty"`
	Error    string         `json:"error,omitempty"`
	Finished bool           `json:"finished,omitempty"`
}

// CompactResult is what compacting one partition did.
type CompactResult struct {
	SegmentsRead    int   `json:"segments_read"`
	SegmentsWritten int   `json:"segments_written"`
	RecordsRemoved  int64 `json:"records_removed"`
	BytesBefore     int64 `json:"bytes_before"`
	BytesAfter      int64 `json:"bytes_after"`
	CleanOffset     int64 `json:"clean_offset"`
}
