// Package objectstore is Firn's only way to the bucket. It owns the Bucket
// interface, its S3 and directory back ends, and Record, the compare-and-swap
// value that manifests and the catalog are made of.
//
// It promises that a write which returned is durable, that an object is seen
// whole or not at all, that of two racing conditional writes at most one wins,
// and that ErrNotFound means that the store said so: a refusal, an outage or a
// missing bucket is never taken for a missing object.
package objectstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
)

const (
	// MaxGetBytes is the size of the largest object that Get reads.
	MaxGetBytes = 128 << 20

	maxKeyBytes = 1024 // S3's limit
)

var (
	// ErrNotFound means that the bucket exists and has no such key.
	ErrNotFound = errors.New("no such object")
	// ErrPrecondition means that a Put's condition did not hold.
	ErrPrecondition = errors.New("the condition of the write does not hold")
	// ErrRange means that an object ends before the bytes asked for.
	ErrRange = errors.New("the object is too short")
	// ErrDenied means that the request was refused, and had no effect.
	ErrDenied = errors.New("access denied")
)

// Bucket is a set of objects named by keys. A key is a slash-separated path
// whose elements are not empty and do not start with a dot; no key may be a
// directory of another. All methods are safe for concurrent use.
//
// A call retries passing faults for a few seconds and then fails. Riding out
// a longer outage is the caller's job.
type Bucket interface {
	// Put stores the whole of body, whatever its read position, in one
	// request, and may read it more than once. The object is durable on
	// return, and body is the caller's again.
	//
	// After any error but ErrPrecondition and ErrDenied the write may still
	// land, at any later time. ErrPrecondition may be the answer to a retry of
	// a write that did land. Record.Swap resolves both doubts.
	//
	// A write without a condition may outlast the cancellation of ctx by 2 s, and
	// succeed, if the store already has all of it.
	Put(ctx context.Context, key string, body *io.SectionReader, cond Condition) (ETag, error)

	// Get returns a whole object of at most MaxGetBytes. The caller owns the bytes.
	Get(ctx context.Context, key string) ([]byte, ETag, error)

	// ReadAt fills p with the object's bytes from off on, or fails and leaves
	// p undefined. It gives ErrRange if the object is too short. An empty p
	// makes no request.
	ReadAt(ctx context.Context, key string, p []byte, off int64) error

	// Stream yields parts of the given sizes, which follow each other from off on.
	// They come from one request, in the memory of one part, however long the
	// caller takes over each. A part is valid until the next, and an error is the
	// last thing yielded. After a fault it resumes, so the object must be immutable.
	Stream(ctx context.Context, key string, off int64, sizes []int64) iter.Seq2[[]byte, error]

	// List yields every object whose key starts with prefix, in key order,
	// fetching pages as they are needed. An error is the last thing yielded.
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]

	// Versions yields everything that is stored under prefix: each version and
	// delete marker, objects whose names are no keys, and a directory's writes
	// in progress. They come in key order, and a key's current one comes first.
	// It fails rather than leave out versions that it may not list.
	Versions(ctx context.Context, prefix string) iter.Seq2[Version, error]

	// ReadVersion is ReadAt for what Versions yielded. It needs only Key and ID.
	ReadVersion(ctx context.Context, v Version, p []byte, off int64) error

	// Delete durably removes every version of any number of keys. A missing
	// key is no error, and a version that stays always is one. After an error,
	// any of the keys may be left, perhaps hidden from all but Versions.
	Delete(ctx context.Context, keys ...string) error

	// String returns the bucket's URL.
	String() string
}

// Object is one entry of a listing.
type Object struct {
	Key  string
	Size int64
}

// ETag names the content of an object. It is opaque: never a checksum to
// compare with, only a value to hand back in a Condition.
type ETag string

// Condition guards a Put. The zero Condition always holds.
type Condition struct {
	// Absent requires that the key does not exist.
	Absent bool
	// Match requires that the object has this ETag. On a missing key some
	// stores refuse the write and others, such as MinIO, accept it.
	Match ETag
}

// Bytes returns b as the body of a Put, without copying it.
func Bytes(b []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(b), 0, int64(len(b)))
}

// checkKey keeps keys inside the bucket's root, clear of the directory back
// end's own files, and the same after an HTTP proxy has cleaned the path.
func checkKey(key string) error {
	if len(key) > maxKeyBytes {
		return fmt.Errorf("invalid key: longer than %d bytes", maxKeyBytes)
	}
	for element := range strings.SplitSeq(key, "/") {
		if element == "" || element[0] == '.' || strings.ContainsRune(element, 0) {
			return fmt.Errorf("invalid key %q: an element is empty, starts with a dot or holds a NUL", key)
		}
	}
	return nil
}
