package rig

import (
	"bytes"
	"path"
	"strings"

	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/vfs"
)

// Holders returns the objects and files in which a secret occurs, as it is or
// inside a batch.
func (r *Rig) Holders(secret string) (names []string) {
	r.T.Helper()
	for _, key := range r.Bucket.Keys("") {
		if holds(r.Bucket.Object(key), secret) {
			names = append(names, key)
		}
	}
	for dirs := []string{r.Config.DataDir}; len(dirs) > 0; dirs = dirs[1:] {
		entries, err := r.Disk.ReadDir(dirs[0])
		r.Must(err)
		for _, e := range entries {
			name := path.Join(dirs[0], e.Name())
			if e.IsDir() {
				dirs = append(dirs, name)
			} else if data, _ := vfs.ReadFile(r.Disk, name, 1<<30); holds(data, secret) { // it may just have been deleted
				names = append(names, name)
			}
		}
	}
	return names
}

func holds(data []byte, secret string) (found bool) {
	found = bytes.Contains(data, []byte(secret))
	for b, rest, err := record.Cut(data); err == nil && !found; b, rest, err = record.Cut(rest) {
		_ = b.Each(func(r record.Record) bool { // what is no batch has been searched as it is
			found = strings.Contains(string(r.Key), secret) || strings.Contains(string(r.Value), secret)
			return !found
		})
	}
	return found
}

// WantGone checks that a secret is in no object or file.
func (r *Rig) WantGone(secret string) {
	r.T.Helper()
	if names := r.Holders(secret); len(names) > 0 {
		r.T.Fatalf("%q is still in %v", secret, names)
	}
}
