package admin

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/erasure"
)

// These lists are made to be polled. The window is chosen from the catalog, and only
// the logs in it are looked at.

func (b *Backend) listTopics(_ http.ResponseWriter, r *http.Request) (any, error) {
	window, err := adminapi.ParseWindow(r.URL.Query())
	if err != nil {
		return nil, err
	}
	topics, err := b.topicsFor(callerOf(r), "")
	if err != nil {
		return nil, err
	}
	topics = slices.DeleteFunc(topics, func(t *catalog.Topic) bool { return !window.Matches(t.Name) })
	shown := adminapi.Cut(topics, window)
	found := b.survey(r.Context(), placesOf(shown), depth{Topics: true})
	return adminapi.Topics{Total: len(topics), Now: clock.Now(), Topics: describeTopics(shown, found)}, nil
}

func (b *Backend) listPartitions(_ http.ResponseWriter, r *http.Request) (any, error) {
	window, err := adminapi.ParseWindow(r.URL.Query())
	if err != nil {
		return nil, err
	}
	topics, err := b.topicsFor(callerOf(r), r.URL.Query().Get("topic"))
	if err != nil {
		return nil, err
	}
	var shown []place
	total := 0
	for _, t := range topics {
		all := window.Matches(t.Name)
		for number := range t.Partitions {
			if p := (place{t, number}); all || window.Matches(p.name()) {
				if window.Shows(total) {
					shown = append(shown, p)
				}
				total++
			}
		}
	}
	found := b.survey(r.Context(), shown, depth{Partitions: true, Pieces: true})
	return adminapi.Partitions{Total: total, Now: clock.Now(), Partitions: found.Partitions}, nil
}

func partitionName(topic string, number int32) string { return topic + "-" + strconv.Itoa(int(number)) }

func (b *Backend) summaries(_ http.ResponseWriter, r *http.Request) (any, error) {
	receipts, err := b.visibleReceipts(r)
	if err != nil {
		return nil, err
	}
	summaries := []adminapi.ErasureSummary{}
	for _, receipt := range receipts {
		summaries = append(summaries, summarize(receipt))
	}
	return adminapi.ErasureSummaries{Erasures: summaries}, nil
}

func summarize(r *erasure.Receipt) adminapi.ErasureSummary {
	s := adminapi.ErasureSummary{
		ID: r.ID, State: r.State, RequestedAt: r.RequestedAt, RequestedBy: r.RequestedBy, DoneAt: r.DoneAt, Partitions: len(r.Partitions), Warnings: r.Warnings,
	}
	for _, p := range r.Partitions {
		if s.Matches += p.Matches; p.GoneAt != 0 {
			s.Gone++
		}
	}
	topics := topicsOf(r)
	s.Topics, s.TopicCount = adminapi.Cut(topics, adminapi.Window{Limit: adminapi.MaxPlaces}), len(topics)
	return s
}
