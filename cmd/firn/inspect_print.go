package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/firnlog/firn/tiering"
)

func (i *inspection) print(w io.Writer, segments bool) error {
	t := newTable(w)
	t.row("Topic", i.Topic)
	t.row("Prefix", i.Prefix)
	for _, name := range slices.Sorted(maps.Keys(i.Configs)) {
		t.row("Config", name+"="+i.Configs[name])
	}
	t.row()
	t.row("PARTITION", "START", "END", "CLEAN BELOW", "SEGMENTS", "RECORDS", "SIZE", "EPOCH", "OWNER")
	for _, p := range i.Partitions {
		switch {
		case p.Error != "":
			t.row(p.Partition, p.Error)
		case p.Manifest == nil:
			t.row(p.Partition, "no manifest")
		default:
			printManifest(t, p.Partition, p.Manifest)
		}
	}
	if m := i.Partitions[0].Manifest; segments && m != nil && len(m.Segments) > 0 {
		t.row()
		printSegments(t, m.Segments)
	}
	return t.Flush()
}

func printManifest(t table, partition int32, m *tiering.Manifest) {
	var records int64
	for _, s := range m.Segments {
		records += s.Records
	}
	owner := fmt.Sprintf("node %d", m.Owner.Node)
	if m.Released {
		owner = "released"
	}
	t.row(partition, m.Start, m.End, m.Compaction.Clean, len(m.Segments), records, size(m.Bytes()), m.Epoch(), owner)
}

func printSegments(t table, segments []tiering.Segment) {
	t.row("SEGMENT", "OFFSETS", "RECORDS", "SIZE", "KEY INDEX", "LAST APPEND")
	for _, s := range segments {
		index := "none"
		if s.Keys != nil {
			index = size(s.Keys.Bytes)
		}
		appended := time.UnixMilli(s.LastAppend).UTC().Format(time.RFC3339)
		t.row(s.Name, fmt.Sprintf("%d-%d", s.Base, s.End-1), s.Records, size(s.Bytes), index, appended)
	}
}
