// Package journal is the format of a broker's journal: one stream of numbered
// objects, each with the new batches of any number of partitions.
//
// An object is a frame whose payload is a number (8), as Stored returns it, and
// then entries, one after another:
//
//	topic id (16) | partition (4) | epoch (4) | first append (8) | last append (8) | size (4) | batches
//
// A frame with no payload is a seal, which ends a journal for good.
package journal

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/uid"
)

const (
	// Prefix starts the keys of all journals.
	Prefix = "journal/"
	// SealBytes is the size of a seal. Every other object is larger.
	SealBytes = format.Overhead
	// HeaderBytes is what an entry adds to its batches.
	HeaderBytes = 44

	magic      = "FJRN"
	storedSize = 8
)

var be = binary.BigEndian

// A Name says which object of which journal a key stands for.
type Name struct {
	Node        int32
	Incarnation int64
	Number      int64
}

// NodePrefix starts the keys of all of a node's journals.
func NodePrefix(node int32) string { return fmt.Sprintf("%s%d/", Prefix, node) }

// StreamPrefix starts the keys of one incarnation's journal.
func StreamPrefix(node int32, incarnation int64) string {
	return fmt.Sprintf("%s%d/", NodePrefix(node), incarnation)
}

// Key returns the object's key. Those of one journal sort by number.
func (n Name) Key() string {
	return fmt.Sprintf("%s%020d", StreamPrefix(n.Node, n.Incarnation), n.Number)
}

var keyPattern = regexp.MustCompile(`^` + Prefix + `(\d{1,10})/(\d{1,18})/(0\d{19})$`)

// ParseKey recognises the keys that Key gives, and no others.
func ParseKey(key string) (Name, bool) {
	match := keyPattern.FindStringSubmatch(key)
	if match == nil {
		return Name{}, false
	}
	// A number out of range comes back as another, and so fails the last check.
	node, _ := strconv.ParseInt(match[1], 10, 32)
	incarnation, _ := strconv.ParseInt(match[2], 10, 64)
	number, _ := strconv.ParseInt(match[3], 10, 64)
	n := Name{int32(node), incarnation, number}
	return n, n.Key() == key
}

// An Entry is a run of one partition's batches, as they are in its head.
type Entry struct {
	Topic     uid.ID
	Partition int32
	// Epoch is that of the claim under which they were journaled. They may have
	// been appended under an earlier one.
	Epoch int32
	// FirstAppend and LastAppend bound the broker's time at which they arrived.
	FirstAppend, LastAppend int64
	Batches                 []byte
}

// A Builder makes one object.
type Builder struct {
	frame   []byte
	payload int // where that begins
	size    int
}

// NewBuilder returns a builder that writes over buffer, which may be nil.
func NewBuilder(buffer []byte) *Builder {
	begun := format.Begin(buffer[:0], magic)
	return &Builder{frame: be.AppendUint64(begun, 0), payload: len(begun)}
}

// SetStored says that all the journal's objects below a number are stored.
func (b *Builder) SetStored(below int64) { be.PutUint64(b.frame[b.payload:], uint64(below)) }

// Len returns the size of the entries so far.
func (b *Builder) Len() int { return b.size }

// Add appends an entry.
func (b *Builder) Add(e Entry) {
	_ = b.Fill(e, len(e.Batches), func(batches []byte) error {
		copy(batches, e.Batches)
		return nil
	})
}

// Fill appends an entry whose batches read provides, unless that fails.
func (b *Builder) Fill(e Entry, size int, read func(batches []byte) error) error {
	frame := b.frame // which keeps its length until the entry is whole
	frame = append(frame, e.Topic[:]...)
	frame = be.AppendUint32(be.AppendUint32(frame, uint32(e.Partition)), uint32(e.Epoch))
	frame = be.AppendUint64(be.AppendUint64(frame, uint64(e.FirstAppend)), uint64(e.LastAppend))
	frame = slices.Grow(be.AppendUint32(frame, uint32(size)), size+format.Overhead)
	frame = frame[:len(frame)+size]
	if err := read(frame[len(frame)-size:]); err != nil {
		return err
	}
	b.frame, b.size = frame, b.size+HeaderBytes+size
	return nil
}

// Finish returns the object. The builder must not be used again.
func (b *Builder) Finish() []byte { return format.End(b.frame) }

// Seal returns the object that ends a journal.
func Seal() []byte { return format.Seal(magic, nil) }

// IsSeal reports whether an object is a seal.
func IsSeal(object []byte) bool { return bytes.Equal(object, Seal()) }

// Stored returns the number below which all objects had been stored when one that
// has passed Decode was made. That tells a lost object from one that never landed.
func Stored(object []byte) int64 {
	if len(object) == SealBytes {
		return 0
	}
	return int64(be.Uint64(format.Payload(object)))
}

// Decode checks an object and returns its entries, which alias it.
func Decode(object []byte) (entries []Entry, err error) {
	rest, err := format.Open(magic, object)
	if err != nil || len(rest) == 0 {
		return nil, err
	}
	if len(rest) < storedSize+HeaderBytes {
		return nil, format.Corruptf("a journal object has no whole entry")
	}
	for rest = rest[storedSize:]; len(rest) > 0; {
		if len(rest) < HeaderBytes || int64(be.Uint32(rest[40:])) > int64(len(rest)-HeaderBytes) {
			return nil, format.Corruptf("entry %d of a journal object is cut short", len(entries))
		}
		end := HeaderBytes + int(be.Uint32(rest[40:]))
		entries = append(entries, Entry{
			Topic: uid.ID(rest), Partition: int32(be.Uint32(rest[16:])), Epoch: int32(be.Uint32(rest[20:])),
			FirstAppend: int64(be.Uint64(rest[24:])), LastAppend: int64(be.Uint64(rest[32:])), Batches: rest[HeaderBytes:end:end],
		})
		rest = rest[end:]
	}
	return entries, nil
}
