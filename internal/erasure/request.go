// Package erasure says what an erasure is: the request, which holds keys, and
// the receipt, which never does. The compactor carries one out; the admin API
// and the commands pass these types on as they are.
package erasure

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/firnlog/firn/internal/format"
)

// Limits of one request.
const (
	MaxTopics   = 1000
	MaxKeys     = 100_000
	MaxPrefixes = 100
	// MaxBytes bounds the keys and prefixes together.
	MaxBytes = 8 << 20
)

// ErrInvalid marks a request that was refused before anything was removed.
var ErrInvalid = errors.New("invalid erasure")

// A Request names the records to erase: those in any of the topics whose key is
// one of Keys or starts with one of Prefixes. In JSON, bytes are base64.
type Request struct {
	Topics []string `json:"topics"`
	Selectors
	// By is the principal that asks. The broker sets it.
	By string `json:"-"`
}

// Selectors pick keys. A receipt knows them only by position, keys first.
type Selectors struct {
	Keys     [][]byte `json:"keys,omitempty"`
	Prefixes [][]byte `json:"prefixes,omitempty"`
}

// Check applies the limits. No error quotes a key.
func (r Request) Check() error {
	switch {
	case len(r.Topics) == 0 || len(r.Topics) > MaxTopics:
		return fmt.Errorf("%w: it names %d topics; name 1 to %d", ErrInvalid, len(r.Topics), MaxTopics)
	case r.Len() == 0:
		return fmt.Errorf("%w: it names no key", ErrInvalid)
	case len(r.Keys) > MaxKeys || len(r.Prefixes) > MaxPrefixes || r.Size() > MaxBytes:
		return fmt.Errorf("%w: %d keys and %d prefixes in %d bytes; split it into parts of at most %d, %d and %d",
			ErrInvalid, len(r.Keys), len(r.Prefixes), r.Size(), MaxKeys, MaxPrefixes, MaxBytes)
	}
	for i, key := range r.Keys {
		if key == nil {
			return fmt.Errorf("%w: key %d is null", ErrInvalid, i+1)
		}
	}
	for i, prefix := range r.Prefixes {
		if len(prefix) == 0 {
			return fmt.Errorf("%w: prefix %d is empty, and would match every key", ErrInvalid, i+1)
		}
	}
	return nil
}

// Len returns the number of selectors.
func (s Selectors) Len() int { return len(s.Keys) + len(s.Prefixes) }

// Size returns their bytes.
func (s Selectors) Size() (n int) {
	for _, list := range [][][]byte{s.Keys, s.Prefixes} {
		for _, b := range list {
			n += len(b)
		}
	}
	return n
}

const selectorsMagic = "FSEL"

// Encode returns the object that a pending erasure keeps its selectors in.
func (s Selectors) Encode() ([]byte, error) {
	data, err := json.Marshal(s)
	return format.Seal(selectorsMagic, data), err
}

// DecodeSelectors is the inverse of Encode.
func DecodeSelectors(stored []byte) (s Selectors, err error) {
	data, err := format.Open(selectorsMagic, stored)
	if err == nil && json.Unmarshal(data, &s) != nil {
		err = format.Corruptf("the selectors are not JSON") // whose own error might quote them
	}
	return s, err
}
