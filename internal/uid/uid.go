// Package uid provides the random 128-bit ids of clusters, topics and data
// directories, written as Kafka writes them.
package uid

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

// ID is a random identifier. The zero ID means none.
type ID [16]byte

// New returns a fresh ID. Its text never starts with a dash, which a command
// line would take for a flag.
func New() ID {
	for {
		var id ID
		_, _ = rand.Read(id[:]) // never fails
		if id.String()[0] != '-' {
			return id
		}
	}
}

// IsZero reports whether id is unset.
func (id ID) IsZero() bool { return id == ID{} }

// String returns the 22 characters of id in URL-safe base64.
func (id ID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.DecodeString(string(text))
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%q is not an id: want 22 characters of URL-safe base64", text)
	}
	copy(id[:], raw)
	return nil
}
