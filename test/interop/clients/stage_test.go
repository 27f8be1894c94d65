package clients

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// objectBytes is small, so that a short log has many objects.
const objectBytes = 32 << 10

// A stage is a broker on a bucket of its own, and the test's own clients of it.
type stage struct {
	t      *testing.T
	minio  *peers.S3Server
	broker *firnproc.Broker
	addr   string // that clients are given
	tap    *tap   // nil if addr is the broker's
	kafka  *kgo.Client
	admin  *kadm.Client
	closed chan struct{} // when no more restarts will come
}

func startMinIO(t *testing.T) *peers.S3Server {
	firnproc.Binary(t)
	return peers.MinIO(t)
}

func newStage(t *testing.T, minio *peers.S3Server, tapped bool) *stage {
	s := &stage{t: t, minio: minio, closed: make(chan struct{})}
	s.broker = firnproc.New(t, firnproc.Options{
		Bucket: minio.NewBucket(t), Endpoint: minio.Endpoint, Env: minio.Env(),
		Settings: []string{fmt.Sprint("object.bytes=", objectBytes), "group.initial.rebalance.delay.ms=0"},
	})
	s.addr = s.broker.Addr
	if tapped {
		s.tap = startTap(t, s.broker.Addr)
		s.addr = s.tap.addr()
		s.broker.Flags = []string{"--advertise", s.addr}
	}
	s.broker.Start()
	s.kafka = s.broker.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RecordDeliveryTimeout(firnproc.Patience))
	s.admin = kadm.NewClient(s.kafka)
	return s
}

// crash kills the broker, and starts it on the same disk.
func (s *stage) crash() {
	s.broker.Kill()
	s.broker.Start()
}

// moveToAnEmptyDisk leaves the broker nothing but the bucket.
func (s *stage) moveToAnEmptyDisk() {
	s.broker.Stop()
	s.broker.DataDir = filepath.Join(s.t.TempDir(), "data")
	s.broker.Start()
}

// topic is the player's own.
func (p *player) topic() string { return p.name }

// createTopic takes configs as NAME=VALUE.
func (p *player) createTopic(partitions int, configs ...string) {
	p.t.Helper()
	args := []string{"topic", "create", p.topic(), "--brokers", p.addr, "--partitions", fmt.Sprint(partitions)}
	for _, config := range configs {
		args = append(args, "-c", config)
	}
	p.firn(args...)
}

// compact uploads the topic, and compacts it if its policy says so.
func (p *player) compact() {
	p.t.Helper()
	p.firn("compact", p.topic(), "--admin", p.broker.Admin)
}

func (p *player) firn(args ...string) string {
	p.t.Helper()
	r := firnproc.Run(p.t, p.minio.Env(), "", args...)
	if r.Code != 0 {
		p.t.Fatalf("firn %s exited %d:\n%s", strings.Join(args, " "), r.Code, r.Stderr)
	}
	return r.Stdout
}

// A storedPartition is a manifest, and the prefix of the objects that it names.
type storedPartition struct {
	tiering.Manifest
	prefix string
}

// inspect returns what the bucket holds of each partition.
func (p *player) inspect() (stored []storedPartition) {
	p.t.Helper()
	var found struct {
		Prefix     string
		Partitions []struct{ Manifest tiering.Manifest }
	}
	printed := p.firn("inspect", p.topic(), "--bucket", p.broker.Bucket, "--s3-endpoint", p.minio.Endpoint, "--json")
	must.Pass(p.t, json.Unmarshal([]byte(printed), &found))
	for i, partition := range found.Partitions {
		stored = append(stored, storedPartition{partition.Manifest, fmt.Sprint(found.Prefix, i, "/")})
	}
	return stored
}

// download reads a partition's batches from MinIO, behind the broker's back.
func (p *player) download(stored storedPartition) (batches []record.Batch) {
	p.t.Helper()
	for _, segment := range stored.Segments {
		object, err := p.minio.Client.GetObject(p.t.Context(), &s3.GetObjectInput{
			Bucket: aws.String(strings.TrimPrefix(p.broker.Bucket, "s3://")), Key: aws.String(stored.prefix + segment.Name),
		})
		must.Pass(p.t, err)
		data, err := io.ReadAll(object.Body)
		object.Body.Close()
		must.Pass(p.t, err)
		for data = data[:segment.Bytes]; len(data) > 0; {
			var b record.Batch
			b, data, err = record.Cut(data)
			must.Pass(p.t, err)
			must.Pass(p.t, b.Verify())
			batches = append(batches, b)
		}
	}
	return batches
}
