package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/storage/tiering"
)

func (i *inspection) print(w io.Writer, segments bool) error {
	t := newTable(w)
	t.row("Topic", i.Topic)
	t.row("Prefix", i.Prefix)
	for _, name := range slices.Sorted(maps.Keys(i.Configs)) {
		t.row("Config", name+"="+i.Configs[name])
	}
	t.row()
	t.row("PARTITION", "START", "END", "CLEAN BELOW", "SEGMENTS", "RECORDS", "SIZE", "EPOCH", "DURABILITY", "OWNER", "FORMER OWNERS")
	for _, p := range i.Partitions {
		switch {
		case p.Error != "":
			t.row(p.Partition, p.Error)
		case p.Manifest == nil:
			t.row(p.Partition, "no manifest")
		default:
			p.print(t)
		}
	}
	i.printCuts(t)
	if m := i.Partitions[0].Manifest; segments && m != nil && len(m.Segments) > 0 {
		t.row()
		printSegments(t, m.Segments)
	}
	return t.Flush()
}

func (p inspectedPartition) print(t table) {
	m := p.Manifest
	var records int64
	for _, s := range m.Segments {
		records += s.Records
	}
	t.row(p.Partition, m.Start, m.End, m.Compaction.Clean, len(m.Segments), records, size(m.Bytes()), m.Epoch(), p.durability(), p.owner(), p.formerOwners())
}

// durability says where an acks=all record is when it is acknowledged.
func (p inspectedPartition) durability() string {
	names := map[bool]string{false: "disk", true: "journal"}
	text := names[p.Manifest.Journaled]
	if wanted := p.ReplicationFactor > 1; wanted != p.Manifest.Journaled {
		text += ", changing to " + names[wanted]
	}
	return text
}

func (p inspectedPartition) owner() string {
	m, text := p.Manifest, "released"
	if !m.Released {
		text = fmt.Sprintf("node %d", m.Owner.Node)
	}
	if p.OwnerState != "" && p.OwnerState != catalog.Running {
		text += fmt.Sprintf(" (%s)", p.OwnerState)
	}
	if p.Assigned != nil && (m.Released || *p.Assigned != m.Owner.Node) {
		text += fmt.Sprintf(", assigned to node %d", *p.Assigned)
	}
	return text
}

func (p inspectedPartition) formerOwners() string {
	var owners []string
	for _, t := range p.FormerOwners {
		where := "disk and journal"
		if t.Journal == 0 {
			where = "disk"
		} else if !t.Head {
			where = "journal"
		}
		owners = append(owners, fmt.Sprintf("node %d (%s)", t.Node, where))
	}
	return printable(strings.Join(owners, ", "))
}

// printCuts comes after the table, whose columns a sentence would widen.
func (i *inspection) printCuts(t table) {
	for _, p := range i.Partitions {
		if p.Manifest != nil && p.Manifest.Cut {
			t.row()
			t.row(fmt.Sprintf("Partition %d is cut: a disk was given up, and its next owner has yet to settle the transactions and offsets that relied on it.", p.Partition))
		}
	}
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
