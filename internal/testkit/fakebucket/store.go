package fakebucket

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/firnlog/firn/objectstore"
)

// store holds the objects that the clients of one bucket share.
type store struct {
	mu      sync.Mutex
	objects map[string]object
	writes  int
}

// object is immutable.
type object struct {
	data []byte
	etag objectstore.ETag
}

func (s *store) put(key string, data []byte, cond objectstore.Condition) (objectstore.ETag, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, exists := s.objects[key]
	if cond.Absent && exists || cond.Match != "" && cond.Match != old.etag {
		return "", objectstore.ErrPrecondition
	}
	s.writes++
	etag := objectstore.ETag(fmt.Sprintf(`"write-%d"`, s.writes))
	s.objects[key] = object{data, etag}
	return etag, nil
}

func (s *store) get(key string) (object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, ok := s.objects[key]
	if !ok {
		return object{}, objectstore.ErrNotFound
	}
	return o, nil
}

func (s *store) list(prefix string) []objectstore.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	var objects []objectstore.Object
	for key, o := range s.objects {
		if strings.HasPrefix(key, prefix) {
			objects = append(objects, objectstore.Object{Key: key, Size: int64(len(o.data))})
		}
	}
	slices.SortFunc(objects, func(a, b objectstore.Object) int { return strings.Compare(a.Key, b.Key) })
	return objects
}

// The methods below are the test's own hands: they are neither logged nor intercepted.

// Keys returns the keys that start with prefix, in order.
func (b *Bucket) Keys(prefix string) []string {
	var keys []string
	for _, o := range b.store.list(prefix) {
		keys = append(keys, o.Key)
	}
	return keys
}

// Object returns a copy of an object's bytes, or nil if there is no such key.
func (b *Bucket) Object(key string) []byte {
	o, _ := b.store.get(key)
	return bytes.Clone(o.data)
}

// SetObject stores a copy of data, under a new ETag.
func (b *Bucket) SetObject(key string, data []byte) {
	_, _ = b.store.put(key, append([]byte{}, data...), objectstore.Condition{}) // only a condition can fail
}

// Remove deletes an object.
func (b *Bucket) Remove(key string) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	delete(b.store.objects, key)
}
