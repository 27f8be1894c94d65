package objectstore_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
	"github.com/firnlog/firn/internal/uid"
	"github.com/firnlog/firn/objectstore"
)

func TestAStoreThatIgnoresAConditionIsRefused(t *testing.T) {
	for _, header := range []string{"If-None-Match", "If-Match"} {
		b, proxy := proxiedFake(t)
		proxy.Intercept(func(r s3proxy.Request) s3proxy.Fault {
			r.Header.Del(header)
			return s3proxy.Fault{}
		})
		failsSaying(t, objectstore.Probe(t.Context(), b), "ignores "+header, "upgrade the store")
		lists(t, b, "")
	}
}

func TestAStoreThatRejectsAConditionIsRefused(t *testing.T) {
	for phrase, fault := range map[string]s3proxy.Fault{
		"implements If-None-Match and If-Match": s3proxy.Error(http.StatusNotImplemented, "NotImplemented"),
		"refuses a write whose condition holds": s3proxy.Error(http.StatusPreconditionFailed, "PreconditionFailed"),
	} {
		b, proxy := proxiedFake(t)
		proxy.Intercept(func(r s3proxy.Request) s3proxy.Fault {
			if r.Header.Get("If-Match") != "" {
				return fault
			}
			return s3proxy.Fault{}
		})
		failsSaying(t, objectstore.Probe(t.Context(), b), phrase)
		lists(t, b, "")
	}
}

func TestProbeNamesThePermissionToWrite(t *testing.T) {
	b, proxy := proxiedFake(t)
	proxy.Intercept(s3proxy.First(1, http.MethodPut, accessDenied))
	failsSaying(t, objectstore.Probe(t.Context(), b), "s3:PutObject")
}

func TestProbeSurvivesLostReplies(t *testing.T) {
	b, proxy := proxiedFake(t)
	proxy.Intercept(s3proxy.First(1, http.MethodPut, s3proxy.LostReply()))
	succeeds(t, objectstore.Probe(t.Context(), b))
	lists(t, b, "")
}

func TestProbePassesABucketThatDoesNotDelete(t *testing.T) {
	b, proxy := proxiedFake(t)
	proxy.Intercept(s3proxy.First(1, http.MethodPost, accessDenied))
	succeeds(t, objectstore.Probe(t.Context(), b))
}

func TestProbeDeletesOnlyProbesAbandonedLongAgo(t *testing.T) {
	b := fakebucket.New()
	probeAt := func(age time.Duration) string {
		return fmt.Sprintf("probe/%d-%s", time.Now().Add(-age).UnixMilli(), uid.New())
	}
	running := probeAt(time.Minute)
	for _, key := range []string{probeAt(2 * time.Hour), running, "probe/9-someone's file"} {
		b.SetObject(key, nil)
	}
	succeeds(t, objectstore.Probe(t.Context(), b))
	lists(t, b, "", running, "probe/9-someone's file")
}

func TestAnInterruptedProbeLeavesNothing(t *testing.T) {
	b := fakebucket.New()
	ctx, cancel := context.WithCancel(t.Context())
	onNextPut(b, func(do func() error) error {
		defer cancel()
		return do()
	})
	failsWith(t, objectstore.Probe(ctx, b), context.Canceled)
	lists(t, b, "")
}
