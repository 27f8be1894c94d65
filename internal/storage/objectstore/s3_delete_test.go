package objectstore_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

// failKey answers a DeleteObjects with a 200 in which one key has failed, and others are deleted.
func failKey(key, code string, deleted ...string) s3proxy.Fault {
	body := fmt.Sprintf("<DeleteResult>%s<Error><Key>%s</Key><Code>%s</Code></Error></DeleteResult>", deletedEntries(deleted), key, code)
	return s3proxy.Fault{Status: http.StatusOK, Body: body}
}

// confirmOnly answers a DeleteObjects with a 200 that says nothing of any other key.
func confirmOnly(deleted ...string) s3proxy.Fault {
	return s3proxy.Fault{Status: http.StatusOK, Body: "<DeleteResult>" + deletedEntries(deleted) + "</DeleteResult>"}
}

func deletedEntries(keys []string) string {
	var entries strings.Builder
	for _, key := range keys {
		fmt.Fprintf(&entries, "<Deleted><Key>%s</Key></Deleted>", key)
	}
	return entries.String()
}

func numbered(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("dir/%05d", i)
	}
	return keys
}

func putAll(t *testing.T, b objectstore.Bucket, keys []string) {
	var g errgroup.Group
	g.SetLimit(8)
	for _, key := range keys {
		g.Go(func() error { return tryPut(t, b, key, nil, always) })
	}
	succeeds(t, g.Wait())
}

func TestMoreThanAThousandKeysAreListedInPagesAndDeletedInBatches(t *testing.T) {
	t.Parallel()
	b, proxy := proxiedFake(t)
	keys := numbered(1001)
	putAll(t, b, keys)

	proxy.Intercept(inTurn(s3proxy.Fault{}, slowDown))
	lists(t, b, "dir/", keys...)
	sent(t, proxy, http.MethodGet, 3)

	proxy.Intercept(inTurn(s3proxy.Fault{}, accessDenied))
	_, err := tryList(t, b, "dir/")
	failsWith(t, err, objectstore.ErrDenied)

	proxy.ResetRequests()
	succeeds(t, b.Delete(t.Context(), keys...))
	sent(t, proxy, http.MethodPost, 2)
	sent(t, proxy, http.MethodGet, 0) // no versions are looked for
	lists(t, b, "")
}

func TestAKeyThatFailsInPassingInsideA200IsTriedAgainAlone(t *testing.T) {
	b, proxy := proxiedFake(t)
	putAll(t, b, []string{"a", "b"})
	proxy.Intercept(inTurn(failKey("b", "InternalError", "a")))
	succeeds(t, b.Delete(t.Context(), "a", "b"))
	lists(t, b, "", "a") // the first request never reached the store
}

func TestAKeyThatAnAnswerLeavesOutIsNotTakenForDeleted(t *testing.T) {
	t.Parallel()
	b, proxy := proxiedFake(t)
	putAll(t, b, []string{"a", "b"})
	proxy.Intercept(everything(confirmOnly("a")))
	failsSaying(t, b.Delete(t.Context(), "a", "b"), "b: the store's answer does not say")

	proxy.Intercept(inTurn(confirmOnly("a")))
	succeeds(t, b.Delete(t.Context(), "a", "b"))
	lists(t, b, "", "a") // only b was asked for again
}

func TestAKeyThatIsDeniedInsideA200IsAnErrorAndShieldsNoOther(t *testing.T) {
	b, proxy := proxiedFake(t)
	keys := numbered(1001)
	putAll(t, b, keys[1000:])
	proxy.Intercept(inTurn(failKey(keys[7], "AccessDenied")))
	err := b.Delete(t.Context(), keys...)
	failsWith(t, err, objectstore.ErrDenied)
	failsSaying(t, err, keys[7])
	lists(t, b, "")
}

func TestADeniedDeleteIsNotRepeated(t *testing.T) {
	b, proxy := proxiedFake(t)
	proxy.Intercept(everything(accessDenied))
	failsWith(t, b.Delete(t.Context(), numbered(5000)...), objectstore.ErrDenied)
	sent(t, proxy, http.MethodPost, 1)
}

func TestDeleteOnAVersionedBucket(t *testing.T) {
	t.Parallel()
	server := peers.MinIO(t)
	direct := objectstore.Options{Endpoint: server.Endpoint}
	hasVersions := func(t *testing.T, url string, want ...string) {
		t.Helper()
		if got := server.Versions(t, url); !slices.Equal(got, want) {
			t.Fatalf("%d versions are left, %.200s; want %q", len(got), strings.Join(got, " "), want)
		}
	}

	t.Run("takes every version and no neighbour's", func(t *testing.T) {
		url := server.NewVersionedBucket(t)
		b := open(t, url+"/p", direct)
		succeeds(t, objectstore.Probe(t.Context(), b))
		putAll(t, b, []string{"a/1", "a/1", "a/10", "a/2", "a/3", "a/3", "a/3", "b"})
		succeeds(t, b.Delete(t.Context(), "a/1", "a/3", "b", "never"))
		hasVersions(t, url, "p/a/10", "p/a/2")
	})

	t.Run("takes more versions than a page holds", func(t *testing.T) {
		url := server.NewVersionedBucket(t)
		b, keys := open(t, url, direct), numbered(350)
		putAll(t, b, slices.Repeat(keys, 3))
		succeeds(t, b.Delete(t.Context(), keys...))
		hasVersions(t, url)
	})

	t.Run("works in a process that has written nothing", func(t *testing.T) {
		url := server.NewVersionedBucket(t)
		putAll(t, open(t, url, direct), []string{"k", "k"})
		succeeds(t, open(t, url, direct).Delete(t.Context(), "k"))
		hasVersions(t, url)
	})

	t.Run("works once versioning is suspended", func(t *testing.T) {
		url := server.NewVersionedBucket(t)
		putAll(t, open(t, url, direct), []string{"k", "k"})
		server.SetVersioning(t, url, types.BucketVersioningStatusSuspended)
		b := open(t, url, direct)
		succeeds(t, objectstore.Probe(t.Context(), b))
		put(t, b, "k", nil, always)
		succeeds(t, b.Delete(t.Context(), "k"))
		hasVersions(t, url)
	})

	t.Run("neither revives nor hides an old version that will not go", func(t *testing.T) {
		b, proxy := proxied(t, server, server.NewVersionedBucket(t))
		put(t, b, "k", text("old"), always)
		put(t, b, "k", text("new"), always)
		proxy.Intercept(s3proxy.First(1, http.MethodPost, failKey("k", "AccessDenied")))
		failsWith(t, b.Delete(t.Context(), "k"), objectstore.ErrDenied)
		holds(t, b, "k", text("new"))
	})

	t.Run("names the permission to list versions", func(t *testing.T) {
		b, proxy := proxied(t, server, server.NewVersionedBucket(t))
		put(t, b, "k", nil, always)
		proxy.Intercept(inTurn(accessDenied))
		failsSaying(t, b.Delete(t.Context(), "k"), "s3:ListBucketVersions")
	})
}
