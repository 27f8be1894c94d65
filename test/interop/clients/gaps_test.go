package clients

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/must"
)

const (
	roomy = 1 << 20
	tiny  = 1
	// tinyAsSent allows for a client that adds a header's size to its limit.
	tinyAsSent = 100

	// maxHasty is how often a reader may fetch the same offset again without the
	// broker having made it wait. One that ignores an empty batch does so once.
	maxHasty = 2
)

// A reader is a driver that reads a gapLog.
type reader struct {
	*driver
	from     int64
	maxBytes int32
}

func readThroughGaps(p *player) {
	log := p.makeGapLog()
	p.awaitRestart()

	readers := []reader{
		p.read("from-the-gap-at-the-start", 0, roomy),
		p.read("past-a-batchs-last-survivor", log.bases["one survivor"]+5, tiny),
		p.read("between-a-batchs-survivors", log.bases["two survivors"]+4, tiny),
		p.read("inside-the-last-gap", log.end-2, tiny),
	}
	for _, r := range readers {
		r.reaches(log)
	}

	next := message{offset: log.end, key: "next", value: "record"}
	sent := &kgo.Record{Topic: p.topic(), Key: []byte(next.key), Value: []byte(next.value)}
	must.Pass(p.t, p.kafka.ProduceSync(p.t.Context(), sent).FirstErr())
	log.survivors, log.end = append(log.survivors, next), log.end+1
	for _, r := range readers {
		r.reaches(log)
	}
	for _, r := range readers {
		r.stop()
		must.Pass(p.t, difference(r.messages(), r.share(log)))
	}
}

func (p *player) read(role string, from int64, maxBytes int32) reader {
	p.t.Helper()
	return reader{p.start(role, "", "read", fmt.Sprint(from), fmt.Sprint(maxBytes)), from, maxBytes}
}

// share returns the records that the reader must get.
func (r reader) share(log gapLog) []message {
	return slices.DeleteFunc(slices.Clone(log.survivors), func(m message) bool { return m.offset < r.from })
}

// reaches waits until the reader has printed its share of the log, and is idle
// after it.
func (r reader) reaches(log gapLog) {
	p, want := r.p, r.share(log)
	p.t.Helper()
	rest := log.end
	if p.ignoresEmptyBatches {
		rest = max(r.from, log.survivors[len(log.survivors)-1].offset+1)
	}
	p.await([]*driver{r.driver}, func() error {
		position, repeats := r.position()
		got := r.messages()
		if err := difference(got, want[:min(len(got), len(want))]); err != nil {
			p.t.Fatalf("%s: %v", r.id, err)
		}
		if err := difference(got, want); err != nil {
			return fmt.Errorf("%s, at offset %d: %w", r.id, position, err)
		}
		if position != rest {
			return fmt.Errorf("%s has stalled at offset %d, want %d", r.id, position, rest)
		}
		if rest < log.end && repeats <= maxHasty {
			return fmt.Errorf("%s has fetched too seldom to show that it does not spin", r.id)
		}
		if p.printsEnd && !slices.Contains(r.stdout.all(), fmt.Sprint("end ", log.end)) {
			return fmt.Errorf("%s does not say that it is at the end, %d", r.id, log.end)
		}
		return nil
	})
}

// position returns the offset that the reader last fetched, or -1, and how
// often. It fails the test if the reader spins.
func (r reader) position() (offset int64, repeats int) {
	t := r.p.t
	t.Helper()
	fetches := r.p.tap.fetchesOf(r.id)
	if len(fetches) == 0 {
		return -1, 0
	}
	if limit := fetches[0].maxBytes; r.maxBytes == tiny && limit > tinyAsSent {
		t.Fatalf("%s asks for %d bytes, which is no tiny limit", r.id, limit)
	}
	hasty := 0
	for i, f := range fetches[1:] {
		last := fetches[i]
		if f.offset != last.offset {
			repeats, hasty = 0, 0
			continue
		}
		// A busy machine can only make a fetch later, so it cannot fail this.
		if repeats++; f.sent.Sub(last.sent) < last.maxWait/10 {
			hasty++
		}
		if hasty > maxHasty {
			t.Fatalf("%s spins at offset %d", r.id, f.offset)
		}
	}
	return fetches[len(fetches)-1].offset, repeats
}
