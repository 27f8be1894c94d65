package streams

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/test/interop/internal/stage"
)

const (
	users, pages, minutes = 500, 20, 10
	repartition           = "counts-pages-repartition"
)

// A count is one of the application's two aggregations.
type count struct {
	store, output string
	want          map[string]int
}

func (c *count) changelog() string { return "counts-" + c.store + "-changelog" }

// clicks makes the input, and counts it as the application should.
type clicks struct {
	t              *testing.T
	firn           *stage.Firn
	random         *rand.Rand
	begin          time.Time
	byUser, byPage count
}

func newClicks(t *testing.T, firn *stage.Firn) *clicks {
	c := &clicks{
		t: t, firn: firn, random: rand.New(rand.NewPCG(1, 2)),
		begin:  time.Now().Add(-time.Hour).Truncate(time.Minute),
		byUser: count{"users", "user-counts", map[string]int{}},
		byPage: count{"pages", "page-counts", map[string]int{}},
	}
	for _, topic := range []string{"clicks", c.byUser.output, c.byPage.output} {
		firn.CreateTopic(topic, partitions)
	}
	return c
}

func (c *clicks) counts() []*count { return []*count{&c.byUser, &c.byPage} }

// send produces n clicks, in no order of time.
func (c *clicks) send(n int) {
	c.t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		user, page := fmt.Sprint("user-", c.random.IntN(users)), fmt.Sprint("page-", c.random.IntN(pages))
		at := c.begin.Add(time.Duration(c.random.Int64N(int64(minutes * time.Minute))))
		records[i] = &kgo.Record{Topic: "clicks", Key: []byte(user), Value: []byte(page), Timestamp: at}
		c.byUser.want[user]++
		c.byPage.want[fmt.Sprint(page, "@", at.Truncate(time.Minute).UnixMilli())]++
	}
	c.firn.Produce(records...)
}

// awaitCounted waits for as long as the application gets further.
func (c *clicks) awaitCounted(app *stage.Program) {
	c.t.Helper()
	for left := c.uncounted(); left > 0; {
		before := left
		app.Await(func() error {
			if left = c.uncounted(); left >= before {
				return fmt.Errorf("%d counts do not come; %d offsets of the repartition topic are not stable", left, c.firn.Unstable(repartition))
			}
			return nil
		})
	}
}

// uncounted returns how many counts are not committed yet. The counts of each key
// must go 1, 2, 3: any other step is a click lost or repeated, and fails the test.
func (c *clicks) uncounted() (left int) {
	c.t.Helper()
	for _, count := range c.counts() {
		got := map[string]int{}
		c.firn.Scan(count.output, kgo.ReadCommitted(), func(r *kgo.Record) {
			key := string(r.Key)
			if got[key]++; string(r.Value) != strconv.Itoa(got[key]) || got[key] > count.want[key] {
				c.t.Fatalf("%s-%d at offset %d: count number %d of %s is %s, and it had %d clicks", r.Topic, r.Partition, r.Offset, got[key], key, r.Value, count.want[key])
			}
		})
		for key, want := range count.want {
			left += want - got[key]
		}
	}
	return left
}
