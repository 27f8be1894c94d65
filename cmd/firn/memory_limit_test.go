package main

import (
	"testing"
	"testing/fstest"
)

func TestTheSoftMemoryLimitFollowsTheTightestControlGroup(t *testing.T) {
	const groups, v2, v1 = "proc/self/cgroup", "sys/fs/cgroup/", "sys/fs/cgroup/memory/"
	for name, tc := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no control groups":      {nil, 0},
		"a container":            {map[string]string{groups: "0::/\n", v2 + "memory.max": "1000\n"}, 800},
		"no limit":               {map[string]string{groups: "0::/\n", v2 + "memory.max": "max\n"}, 0},
		"a service in a slice":   {map[string]string{groups: "0::/a/b\n", v2 + "a/b/memory.max": "2000\n", v2 + "a/memory.max": "1000\n"}, 800},
		"version 1":              {map[string]string{groups: "5:cpu:/x\n4:memory:/docker/x\n", v1 + "memory.limit_in_bytes": "1000\n"}, 800},
		"version 1 and no limit": {map[string]string{groups: "4:memory:/\n", v1 + "memory.limit_in_bytes": "9223372036854771712\n"}, 0},
	} {
		root := fstest.MapFS{}
		for path, text := range tc.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got, found := softMemoryLimit(root); got != tc.want || found != (tc.want > 0) {
			t.Errorf("%s: got %d, %v; want %d", name, got, found, tc.want)
		}
	}
}
