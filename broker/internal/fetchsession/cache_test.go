package fetchsession

import (
	"errors"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const pastGrace = (graceMillis + 1) * time.Millisecond

// A client counts its own epochs.
type client struct {
	cache     *Cache
	id, epoch int32
}

func (c *client) request(topic string, partitions int) *kmsg.FetchRequest {
	t := kmsg.FetchRequestTopic{Topic: topic}
	for p := range int32(partitions) {
		t.Partitions = append(t.Partitions, kmsg.FetchRequestTopicPartition{Partition: p})
	}
	return &kmsg.FetchRequest{Version: 12, SessionID: c.id, SessionEpoch: c.epoch, Topics: []kmsg.FetchRequestTopic{t}}
}

func (c *client) send(req *kmsg.FetchRequest) error {
	s, err := c.cache.Begin(req)
	if err == nil {
		c.id, c.epoch = s.ID(), c.epoch+1
		c.cache.End(s)
	}
	return err
}

func (c *client) fetch(partitions int) error { return c.send(c.request("t", partitions)) }

func open(cache *Cache, partitions int) *client {
	c := &client{cache: cache}
	_ = c.fetch(partitions) // a full fetch cannot fail
	return c
}

// expectKept has each client fetch, and spells out which still have a session.
func expectKept(t *testing.T, want string, clients ...*client) {
	t.Helper()
	var got []string
	for _, c := range clients {
		got = append(got, map[bool]string{true: "kept", false: "none"}[c.fetch(0) == nil])
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("got %v, want %s", got, want)
	}
}

func expectError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestAFullCacheKeepsItsSessionsUntilTheyAreIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := NewCache(2)
		active, idle := open(cache, 5), open(cache, 5)
		expectKept(t, "kept kept none", active, idle, open(cache, 100))
		time.Sleep(pastGrace)
		expectKept(t, "kept", active)
		expectKept(t, "kept none kept", active, idle, open(cache, 1))
	})
}

func TestALargerSessionTakesThePlaceOfTheSmallestOldOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := NewCache(2)
		small, medium := open(cache, 2), open(cache, 3)
		time.Sleep(pastGrace)
		expectKept(t, "kept kept", small, medium)
		expectKept(t, "kept kept none", small, medium, open(cache, 2))
		expectKept(t, "none kept kept", small, medium, open(cache, 9))
	})
}

func TestWithNoSlotsNothingIsKept(t *testing.T) {
	expectKept(t, "none", open(NewCache(0), 1))
}

func TestThePartitionsOfAllSessionsAreBounded(t *testing.T) {
	cache := NewCache(100)
	cache.partitions = 10
	first, second := open(cache, 6), open(cache, 3)
	expectKept(t, "kept kept none", first, second, open(cache, 2))

	expectError(t, second.fetch(5), kerr.FetchSessionIDNotFound)
	expectKept(t, "kept none kept", first, second, open(cache, 4))
}

func TestMemoryThatASessionStillHoldsCountsAgainstTheBound(t *testing.T) {
	cache := NewCache(100)
	cache.partitions = 10
	named := &client{cache: cache}
	expectError(t, named.send(named.request(strings.Repeat("x", 30_000), 1)), nil)
	expectKept(t, "none", named)

	shrunk := open(cache, 10)
	req := shrunk.request("t", 0)
	req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: []int32{0, 1, 2, 3}}}
	expectError(t, shrunk.send(req), nil)
	expectKept(t, "kept none", shrunk, open(cache, 1))
}

func TestAFullFetchReplacesTheSessionThatItNames(t *testing.T) {
	c := open(NewCache(1), 1)
	old := *c
	c.epoch = openingEpoch
	expectError(t, c.fetch(1), nil)
	expectKept(t, "none kept", &old, c)
}

func TestASessionServesOneFetchAtATimeAndMayBeClosedUnderIt(t *testing.T) {
	c := open(NewCache(1), 1)
	waiting, err := c.cache.Begin(c.request("t", 0))
	expectError(t, err, nil)
	c.epoch++
	expectError(t, c.fetch(0), kerr.InvalidFetchSessionEpoch)

	reconnected := &client{cache: c.cache, id: c.id}
	expectError(t, reconnected.fetch(1), nil)
	waiting.Changed()
	c.cache.End(waiting)
	expectKept(t, "none kept", c, reconnected)
	if waiting.changed != nil {
		t.Error("the closed session still watches its logs")
	}
}

func TestTheEpochAfterTheLargestIsOne(t *testing.T) {
	c := open(NewCache(1), 1)
	c.epoch, c.cache.entries[c.id].epoch = math.MaxInt32, math.MaxInt32
	expectError(t, c.fetch(0), nil)
	c.epoch = 1
	expectKept(t, "kept", c)
}

func TestClientsThatRaceForSessionsLeaveTheCountsRight(t *testing.T) {
	cache := NewCache(4)
	cache.partitions = 20
	var clients sync.WaitGroup
	for n := range 8 {
		clients.Go(func() {
			for i := range 200 {
				c := open(cache, 1+n)
				_ = c.fetch(i % 12) // which may outgrow the bound
				c.epoch = finalEpoch
				_ = c.fetch(0)
			}
		})
	}
	clients.Wait()
	if len(cache.entries) != 0 || cache.used != 0 {
		t.Errorf("%d sessions and %d partitions are left", len(cache.entries), cache.used)
	}
}
