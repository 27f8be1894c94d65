// Package stage sets the scene for suites that run a long-lived Java program
// against the firn binary on MinIO, and looks at what the program left in each
// tier. Its functions fail the test, so call them on its goroutine.
package stage

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// Firn is a broker with a MinIO of its own.
type Firn struct {
	*firnproc.Broker
	Cluster
}

// StartFirn returns a broker that is ready, and whose groups form at once. Each
// setting is NAME=VALUE.
func StartFirn(t *testing.T, settings ...string) *Firn {
	t.Helper()
	peers.KafkaTool(t, "") // skips before anything is started
	s3 := peers.MinIO(t)
	b := firnproc.Start(t, firnproc.Options{
		Bucket: s3.NewBucket(t), Endpoint: s3.Endpoint, Env: s3.Env(),
		Settings: append([]string{"group.initial.rebalance.delay.ms=0"}, settings...),
	})
	return &Firn{b, NewCluster(t, b.Client)}
}

// RestartOnEmptyDisk stops the broker, deletes its data directory, and starts it.
func (f *Firn) RestartOnEmptyDisk() {
	f.t.Helper()
	f.Stop()
	must.Pass(f.t, os.RemoveAll(f.DataDir))
	f.Start()
}

// Manifests reads a topic's manifests from the bucket, in the order of its
// partitions. The broker need not be running.
func (f *Firn) Manifests(topic string) (manifests []*tiering.Manifest) {
	f.t.Helper()
	var found struct {
		Partitions []struct{ Manifest *tiering.Manifest }
	}
	must.Pass(f.t, json.Unmarshal([]byte(f.Do("", "inspect", topic, "--json")), &found))
	for i, p := range found.Partitions {
		if p.Manifest == nil {
			f.t.Fatalf("%s-%d has no manifest", topic, i)
		}
		manifests = append(manifests, p.Manifest)
	}
	return manifests
}

// ExpectOnlyInBucket requires that a topic has records, that all of them are
// uploaded, and that the disk has none.
func (f *Firn) ExpectOnlyInBucket(topic string) {
	f.t.Helper()
	ends := f.Offsets((*kadm.Client).ListEndOffsets, topic)
	for i, m := range f.Manifests(topic) {
		if end := ends[int32(i)]; m.End != end || ends.Sum() == 0 {
			f.t.Fatalf("%s-%d ends at %d, and in the bucket at %d", topic, i, end, m.End)
		}
	}
	files, err := filepath.Glob(filepath.Join(f.DataDir, topic+"-[0-9]*", "*.log"))
	must.Pass(f.t, err)
	if len(files) > 0 {
		f.t.Fatalf("the disk has %q", files)
	}
}
