package broker

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/tiering"
)

// maxFetchedPartitions bounds the partitions with records in one response,
// since each holds a file open until it is sent.
const maxFetchedPartitions = 512

// fetch shares one response's room among partitions, and waits for it to fill.
//
// Partitions are read in the client's order. One that has records and gets no
// room goes first in the connection's next fetch, so a busy partition cannot
// starve the others even if the client never changes that order.
type fetch struct {
	sources            []source
	minBytes, maxBytes int

	first      int          // the source that is read first
	passedOver *tiering.Log // the first that had records and got no room
}

// source is one partition of a fetch.
type source struct {
	log      *tiering.Log
	offset   int64
	maxBytes int
	diverged bool
	err      error
	records  tiering.Records
	result   *kmsg.FetchResponseTopicPartition
}

func (f *fetch) startAt(l *tiering.Log) {
	if l != nil {
		f.first = max(slices.IndexFunc(f.sources, func(s source) bool { return s.log == l }), 0)
	}
}

// read takes what each partition has now, and reports whether that is an answer.
// It never waits for the bucket: a cold partition starts its download, and has
// records in a later read.
func (f *fetch) read() (enough bool) {
	f.passedOver = nil
	room, total, filled, oversized := f.maxBytes, 0, 0, false
	for n := range f.sources {
		i := (f.first + n) % len(f.sources)
		s := &f.sources[i]
		if s.err != nil || s.diverged {
			enough = true
			continue
		}
		// Only the first records of the response may exceed a limit, so nothing
		// may be put in front of those that do.
		if i == 0 && oversized || filled == maxFetchedPartitions {
			room = 0
		}

		limit := min(s.maxBytes, room)
		s.records.Release()
		s.records, s.err = s.log.Read(s.offset, limit, total == 0)
		size := s.records.Len()
		switch {
		case s.err != nil:
			enough = true
		case size > 0:
			room, total, filled = max(room-size, 0), total+size, filled+1
			oversized = oversized || size > limit
			enough = enough || s.records.More
		case total > 0 && !s.records.Loading && s.offset < s.log.Offsets().End && f.passedOver == nil:
			f.passedOver, enough = s.log, true
		}
	}
	return enough || total >= f.minBytes || len(f.sources) == 0
}

// wait reads again whenever a partition changes, until there is an answer or
// the time is up.
func (f *fetch) wait(ctx context.Context, limit time.Duration) {
	changed := make(chan struct{}, 1)
	for i := range f.sources {
		f.sources[i].log.Watch(changed)
	}
	defer func() {
		for i := range f.sources {
			f.sources[i].log.Unwatch(changed)
		}
	}()
	timer := time.NewTimer(limit)
	defer timer.Stop()

	// The first read catches what arrived before the watch began.
	for !f.read() {
		select {
		case <-changed:
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		}
	}
}
