package objectstore

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
)

// errStopped ends a walk whose caller has had enough.
var errStopped = errors.New("the caller stopped")

func (d *dirBucket) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		dir, start := path.Split(prefix)
		if dir != "" && checkKey(strings.TrimSuffix(dir, "/")) != nil {
			return // no key starts like this
		}
		if err := d.walk(ctx, dir, start, yield); err != nil && !errors.Is(err, errStopped) {
			yield(Object{}, denied(err))
		}
	}
}

// walk yields the objects under those entries of dir whose names begin with
// start. dir is empty or ends in a slash.
func (d *dirBucket) walk(ctx context.Context, dir, start string, yield func(Object, error) bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	entries, err := d.fs.ReadDir(d.path(dir))
	switch {
	case absent(err):
		return d.checkRoot()
	case err != nil:
		return err
	case len(entries) == 0 && !d.readOnly:
		d.tidy(ctx, path.Clean(dir)) // a crash left it
	}

	var found []Object
	for _, e := range entries {
		name := e.Name()
		if name[0] == '.' || !strings.HasPrefix(name, start) || dir+name == "lost+found" {
			continue
		}
		switch info, err := d.fs.Stat(d.path(dir + name)); {
		case absent(err):
		case err != nil:
			return err
		case info.IsDir():
			found = append(found, Object{Key: dir + name + "/"})
		default:
			found = append(found, Object{Key: dir + name, Size: info.Size()})
		}
	}
	// With its slash, a directory sorts where its keys do.
	slices.SortFunc(found, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
	for _, o := range found {
		if strings.HasSuffix(o.Key, "/") {
			if err := d.walk(ctx, o.Key, "", yield); err != nil {
				return err
			}
		} else if !yield(o, nil) {
			return errStopped
		}
	}
	return nil
}

// Delete goes on past a key that fails. It syncs for a missing key too, since
// an earlier Delete may have died before its sync.
func (d *dirBucket) Delete(ctx context.Context, keys ...string) error {
	// An abandoned file may hold the very bytes that are to go.
	first := d.removeAbandoned()
	dirs := map[string]bool{}
	for _, key := range keys {
		if err := ctx.Err(); err != nil {
			return err
		}
		info, err := d.fs.Stat(d.path(key))
		if err == nil && !info.IsDir() {
			err = d.fs.Remove(d.path(key))
		}
		if !absent(err) {
			first = cmp.Or(first, denied(err))
		}
		dirs[path.Dir(key)] = true
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		d.tidy(ctx, dir)
		first = cmp.Or(first, d.syncUp(dir))
	}
	return first
}

// tidy removes dir and the directories above it as far as they are empty.
// What it cannot remove now, a later List will.
func (d *dirBucket) tidy(ctx context.Context, dir string) {
	_ = d.locked(ctx, func() error {
		d.prune(dir)
		return nil
	})
}

// prune is tidy under the lock.
func (d *dirBucket) prune(dir string) {
	for ; dir != "."; dir = path.Dir(dir) {
		info, err := d.fs.Stat(d.path(dir))
		if absent(err) {
			continue
		}
		if err != nil || !info.IsDir() || d.fs.Remove(d.path(dir)) != nil {
			return
		}
	}
}
