package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
	"github.com/firnlog/firn/test/bench/internal/load"
)

var selectiveGiB = flag.Int("selective-gib", 10, "the size of BenchmarkSelective's topic")

// BenchmarkSelective counts the bytes that move to and from the bucket when a
// few records must go from a large topic. It has one partition of 1 KiB records
// with distinct keys, and becomes compacted half way. Each step meets a broker
// with an empty disk and empty caches. Bytes do not vary as times do, so there
// is one round.
func BenchmarkSelective(b *testing.B) {
	size := *selectiveGiB * gib
	records := size / kib
	s := startStore(b, s3proxy.Speed{})
	ours := startFirn(b, s.options(b, s.Endpoint, "local.disk.bytes=4GiB"))
	t := ours.newTopic(b, 1, "retention.ms=-1", bucketOnly)
	for first := 0; first < records; first += gib / kib { // a GiB at a time, since the bucket is slower than the disk
		must.Pass(b, load.Fill(b.Context(), t, gib/kib, kib, func(key []byte, i int) []byte { return appendCustomer(key, first+i) }))
		ours.Do("", "compact", t.Name)
	}
	ours.Endpoint = s.proxy.Endpoint

	step := func(work string, limit target, do func()) {
		ours.restartEmpty(b)
		f := counting(s.proxy, size, func() figures { do(); return figures{} })
		section(fmt.Sprintf("Bytes moved, as a share of a %d GiB topic", *selectiveGiB)).add(b, alone(work, moved, series{f}, limit))
	}
	victims := rand.New(rand.NewPCG(1, 1)).Perm(gib / kib)
	erase := func(keys int) func() {
		return func() {
			ours.erase(b, t, victims[:keys])
			victims = victims[keys:]
		}
	}

	step("Erasing a key of an uncompacted topic, which makes its key indexes", noTarget, erase(1))
	step("Erasing another", noTarget, erase(1))
	ours.alter(b, t, compacted)
	ours.Do("", "compact", t.Name)
	step("Erasing a key of a compacted topic", atMost(2), erase(1))
	step("Compacting after 0.1% is overwritten, its keys close together", atMost(5), func() {
		removed := func() float64 { return ours.Metrics().Sum("firn_compaction_removed_total") }
		first := records - records/3
		must.Pass(b, load.Fill(b.Context(), t, records/1000, kib, func(key []byte, i int) []byte { return appendCustomer(key, first+i) }))
		if ours.Do("", "compact", t.Name); removed() != float64(records/1000) {
			b.Fatalf("compaction removed %.0f records, not %d", removed(), records/1000)
		}
	})
	step("Erasing 1,000 keys that are spread over 1 GiB", noTarget, erase(1000))
}

// erase waits, and requires one match for each customer.
func (f firn) erase(b *testing.B, t load.Topic, customers []int) {
	var lines strings.Builder
	for _, customer := range customers {
		fmt.Fprintf(&lines, "%s\n", appendCustomer(nil, customer))
	}
	var r erasure.Receipt
	must.Pass(b, json.Unmarshal([]byte(f.Do(lines.String(), "erase", "--topic", t.Name, "--keys-from", "-", "--json")), &r))
	// One command may take no longer than Patience.
	for waits := 0; r.State != erasure.Done; waits++ {
		result := f.Try("", "erasures", r.ID, "--wait", "--max-wait", (firnproc.Patience / 2).String(), "--json")
		if json.Unmarshal([]byte(result.Stdout), &r) != nil || r.State == erasure.Blocked || waits == 30 {
			b.Fatalf("the erasure does not finish:\n%s", result.Stderr)
		}
	}
	if !slices.Equal(r.Matches, slices.Repeat([]int64{1}, len(customers))) {
		b.Fatalf("the keys matched %v", r.Matches)
	}
}
