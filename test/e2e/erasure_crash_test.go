package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

// A step of an erasure is a request that changes the bucket. The broker is killed
// just before each, and again once it has landed but before the broker knows.
func TestKilledAtEveryStepAnErasureFinishesAndIsNeverDoneEarly(t *testing.T) {
	firnproc.Binary(t)
	server := peers.MinIO(t)
	for _, landed := range []bool{false, true} {
		t.Run(fmt.Sprint("landed=", landed), func(t *testing.T) {
			t.Parallel()
			var steps []string
			for more := true; more; {
				k := &killer{step: len(steps) + 1, landed: landed, accepted: make(chan struct{})}
				ok := t.Run(fmt.Sprint("step=", k.step), func(t *testing.T) { eraseThroughAKill(t, server, k) })
				if more = ok && k.victim != ""; more {
					steps = append(steps, k.victim)
				}
			}
			t.Logf("the steps: %q", steps)
			for _, kind := range []string{"selectors", "receipt", "seg", "keys", "manifest", "delete"} {
				if slices.Contains(steps, kind) {
					continue
				}
				// A segment and its key index are sent together, so either may have had both their numbers.
				k := &killer{step: 1, only: kind, landed: landed, accepted: make(chan struct{})}
				if t.Run("step="+kind, func(t *testing.T) { eraseThroughAKill(t, server, k) }); k.victim != kind {
					t.Errorf("no kill fell on a %s", kind)
				}
			}
		})
	}
}

func eraseThroughAKill(t *testing.T, server *peers.S3Server, k *killer) {
	proxy := s3proxy.New(t, server.Endpoint)
	s := newSite(&bucket{t, server, server.NewVersionedBucket(t)})
	s.Endpoint = proxy.Endpoint
	// Only the erasure removes anything, and each key has a value in either tier.
	s.open("cleanup.policy=compact", "min.cleanable.dirty.ratio=1")
	var kept []*kgo.Record
	for _, tier := range []string{"bucket", "disk"} {
		bystander := recordOf("bystander-"+tier, "bystander")
		s.write(recordOf(keyOf("ada"), valueOf("ada-"+tier)), recordOf(keyOf("bob"), valueOf("bob-"+tier)), recordOf(keyOf("cy"), valueOf("cy-"+tier)), bystander)
		if kept = append(kept, bystander); tier == "bucket" {
			s.Do("", "compact", people)
		}
	}
	writeAgain := func(name string) {
		kept = append(kept, recordOf(keyOf(name), "bystander"))
		s.write(kept[len(kept)-1])
	}

	k.pid = s.Pid()
	release := sync.OnceFunc(func() { close(k.accepted) })
	defer release()
	proxy.Intercept(k.intercept)
	erase := []string{"erase", "--topic", people, "--key", keyOf("ada"), "--key", keyOf("bob"), "--key", keyOf("cy")}
	// The kill may fall before the answer, but not later until the next write is in.
	acknowledged := s.Try("", erase...).Code == 0
	if acknowledged {
		writeAgain("bob")
	}
	release()
	firnproc.Eventually(t, func() error {
		if !k.hasKilled() && !s.storedAsDone() {
			return errors.New("the erasure has neither ended nor reached the step")
		}
		return nil
	})
	if k.disarm() {
		s.Wait()
		if s.storedAsDone() {
			s.expectGone(secretValues)
			if left := s.bucket.scan(t.TempDir(), secretKeys); slices.ContainsFunc(left, func(f sighting) bool { return strings.HasPrefix(f.name, erasure.Prefix) }) {
				t.Fatalf("the receipt says done beside its keys: %+v", left)
			}
		}
		proxy.Intercept(nil)
		s.Start()
	}

	var list adminapi.Erasures
	must.Pass(t, json.Unmarshal([]byte(s.Do("", "erasures", "--json")), &list))
	if len(list.Erasures) == 0 && !acknowledged {
		list.Erasures = append(list.Erasures, s.receipt(erase...))
	}
	if len(list.Erasures) != 1 {
		t.Fatalf("there are %d erasures", len(list.Erasures))
	}
	writeAgain("cy")
	r := s.awaitDone(list.Erasures[0].ID)
	s.expectGone(secretValues)
	if !slices.Equal(r.Matches, []int64{2, 2, 2}) || r.Partitions[0].Cutoff.Offset != 8 {
		t.Errorf("the receipt counts %v below %+v", r.Matches, r.Partitions[0].Cutoff)
	}
	expectValuesAndOneTombstoneEach(t, s.readAll(0), kept)
	firnproc.Eventually(t, func() error {
		for _, key := range server.Versions(t, s.bucket.url) {
			if strings.HasSuffix(key, erasure.SelectorsSuffix) {
				return fmt.Errorf("%s still holds the keys", key)
			}
		}
		return nil
	})
	s.expectDiscretion()
}

// expectValuesAndOneTombstoneEach wants every erased key to end with its later
// value or with a tombstone, and no tombstone to follow any record of its key.
func expectValuesAndOneTombstoneEach(t *testing.T, records, kept []*kgo.Record) {
	t.Helper()
	seen := map[string]bool{}
	for _, r := range records {
		if r.Value == nil && seen[string(r.Key)] {
			t.Errorf("the tombstone at %d follows a record of %s", r.Offset, r.Key)
		}
		seen[string(r.Key)] = true
	}
	if !seen[keyOf("ada")] || !seen[keyOf("bob")] {
		t.Errorf("consumers do not learn of every erased key: %v", seen)
	}
	expectSame(t, slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Value == nil }), kept)
}

// storedAsDone asks the bucket, which can answer while no broker does.
func (s *site) storedAsDone() bool {
	receipts, _ := s.bucket.versions(erasure.Prefix) // only a running broker deletes one
	return slices.ContainsFunc(receipts, func(b blob) bool { return bytes.Contains(b.data, []byte(`"state":"done"`)) })
}

// A killer sends SIGKILL at one step.
type killer struct {
	step, pid int
	only      string // if set, the one kind of request that counts as a step
	landed    bool
	// accepted holds back the steps that follow the receipt's first write.
	accepted chan struct{}

	mu       sync.Mutex
	steps    int
	stored   bool // the receipt has been sent
	disarmed bool
	victim   string // the kind of request on which the kill fell
}

func (k *killer) intercept(r s3proxy.Request) s3proxy.Fault {
	kind := cmp.Or(strings.TrimPrefix(path.Ext(r.Key), "."), path.Base(r.Key))
	switch {
	case r.IsDelete():
		kind = "delete"
	case r.Method != http.MethodPut:
		return s3proxy.Fault{}
	case erasure.IsID(kind):
		kind = "receipt"
	}
	k.mu.Lock()
	counts := k.only == "" || kind == k.only
	if counts {
		k.steps++
	}
	step, held := k.steps, k.stored
	k.stored = k.stored || kind == "receipt"
	k.mu.Unlock()
	if held {
		<-k.accepted
	}

	kill := func(http.Header) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if !k.disarmed && syscall.Kill(k.pid, syscall.SIGKILL) == nil {
			k.victim = kind
		}
	}
	switch {
	case step < k.step:
		return s3proxy.Fault{}
	case !counts:
	case step == k.step && k.landed:
		return s3proxy.Fault{EditReply: kill}
	case step == k.step:
		kill(nil)
	}
	return s3proxy.Fault{Drop: k.hasKilled()}
}

func (k *killer) hasKilled() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.victim != ""
}

// disarm reports whether the kill came first.
func (k *killer) disarm() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.disarmed = true
	return k.victim != ""
}
