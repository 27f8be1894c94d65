package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// A bucket is in MinIO, where a test can look at it with no broker running.
type bucket struct {
	t      *testing.T
	server *peers.S3Server
	url    string
}

// newBucket starts a MinIO for the test. Each setting is one of its variables.
func newBucket(t *testing.T, settings ...string) *bucket {
	t.Helper()
	firnproc.Binary(t)
	server := peers.MinIO(t, settings...)
	return &bucket{t, server, server.NewBucket(t)}
}

// options are those of a broker on this bucket, with a new data directory.
func (b *bucket) options(settings ...string) firnproc.Options {
	return firnproc.Options{Bucket: b.url, Endpoint: b.server.Endpoint, Env: b.server.Env(), Settings: settings}
}

// objects returns the ETag of each key.
func (b *bucket) objects() map[string]string {
	b.t.Helper()
	objects := map[string]string{}
	in := &s3.ListObjectsV2Input{Bucket: aws.String(strings.TrimPrefix(b.url, "s3://"))}
	for pages := s3.NewListObjectsV2Paginator(b.server.Client, in); pages.HasMorePages(); {
		page, err := pages.NextPage(b.t.Context())
		must.Pass(b.t, err)
		for _, o := range page.Contents {
			objects[*o.Key] = *o.ETag
		}
	}
	return objects
}

// A storedPartition is a manifest, and the prefix of the objects that it names.
type storedPartition struct {
	partition
	prefix string
	*tiering.Manifest
}

// inspect reads a topic's manifests with firn inspect.
func (b *bucket) inspect(topic string) []storedPartition {
	b.t.Helper()
	r := firnproc.Run(b.t, b.server.Env(), "", "inspect", topic, "--bucket", b.url, "--s3-endpoint", b.server.Endpoint, "--json")
	if r.Code != 0 {
		b.t.Fatalf("firn inspect exited %d: %s", r.Code, r.Stderr)
	}
	var found struct {
		Prefix     string
		Partitions []struct {
			Partition int32
			Manifest  *tiering.Manifest
		}
	}
	must.Pass(b.t, json.Unmarshal([]byte(r.Stdout), &found))
	var stored []storedPartition
	for _, p := range found.Partitions {
		if p.Manifest == nil {
			b.t.Fatalf("%s-%d has no manifest", topic, p.Partition)
		}
		stored = append(stored, storedPartition{partition{topic, p.Partition}, fmt.Sprint(found.Prefix, p.Partition, "/"), p.Manifest})
	}
	return stored
}

// audit requires every object that the topics' manifests name, and returns the
// objects that nothing names. No broker may be running.
func (b *bucket) audit(topics ...string) (orphans []string) {
	b.t.Helper()
	named := []string{"catalog", "brokers/1"}
	for _, topic := range topics {
		for _, p := range b.inspect(topic) {
			named = append(named, p.prefix+"manifest")
			for _, s := range p.Segments {
				named = append(named, p.prefix+s.Name)
				if s.Keys != nil {
					named = append(named, p.prefix+s.Keys.Name)
				}
			}
		}
	}
	objects := b.objects()
	for _, key := range named {
		if _, ok := objects[key]; !ok {
			b.t.Fatalf("the bucket lacks %s", key)
		}
		delete(objects, key)
	}
	// A broker that is killed as it starts may leave its probe, which holds no
	// data. A start deletes those that are an hour old.
	return slices.DeleteFunc(slices.Sorted(maps.Keys(objects)), func(key string) bool { return strings.HasPrefix(key, objectstore.ProbePrefix) })
}

func (b *bucket) expectNoOrphan(topics ...string) {
	b.t.Helper()
	if orphans := b.audit(topics...); len(orphans) > 0 {
		b.t.Errorf("no manifest names %q", orphans)
	}
}
