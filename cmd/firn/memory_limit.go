package main

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// heapShare is the part of a container's memory that Go may use before it collects
// harder. The rest is for sockets, mapped indexes and the program itself.
const heapShare = 0.8

// softMemoryLimit returns what GOMEMLIMIT should be under the tightest memory limit
// of the process's control groups. Go itself lets its heap grow to twice what is
// live, whatever the limit.
func softMemoryLimit(root fs.FS) (limit int64, found bool) {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // not there: no limit
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		var mount, file string
		switch {
		case len(fields) < 3:
			continue
		case fields[1] == "":
			mount, file = "sys/fs/cgroup", "memory.max"
		case fields[1] == "memory":
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		default:
			continue
		}
		// Up to the root, which in a container is its own group.
		for dir := path.Clean("/" + fields[2]); ; dir = path.Dir(dir) {
			text, _ := fs.ReadFile(root, path.Join(mount, dir, file))
			// No limit is written as "max", or as a number near the largest.
			if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 62); err == nil && n > 0 && (!found || n < limit) {
				limit, found = n, true
			}
			if dir == "/" {
				break
			}
		}
	}
	return int64(float64(limit) * heapShare), found
}
