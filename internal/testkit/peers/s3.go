package peers

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

const (
	accessKey = "firn-test"
	secretKey = "firn-test-secret"
	region    = "us-east-1"

	logTail = 4 << 10
)

// S3Server is an S3 server on loopback.
type S3Server struct {
	Endpoint string
	// Client reaches the server behind Firn's back. It does not retry.
	Client *s3.Client
	// Dir holds the server's files, unless it keeps them in memory.
	Dir string

	buckets atomic.Int32
}

// FakeS3 starts an S3 server in this process and in memory. It needs nothing
// installed, runs under -short, and checks no signature.
func FakeS3(t testing.TB) *S3Server {
	server := httptest.NewServer(gofakes3.New(s3mem.New()).Server())
	t.Cleanup(server.Close)
	return newS3Server(t, server.URL)
}

// A probe is a request that fails until a server is ready.
type probe func(context.Context, *s3.Client) error

func listsBuckets(ctx context.Context, c *s3.Client) error {
	_, err := c.ListBuckets(ctx, &s3.ListBucketsInput{})
	return err
}

// startS3 runs the server that plan describes for a new directory, and waits until it passes a probe.
func startS3(t testing.TB, name string, ready probe, plan func(dir string) (addr string, env, command []string)) *S3Server {
	t.Helper()
	for attempt := 1; ; attempt++ {
		dir := newQuickDir(t, name, roomForBuckets) // the server's keeper deletes it, also after a kill
		addr, env, command := plan(dir)
		process := startServer(t, dir, append([]string{"PATH=" + os.Getenv("PATH"), "GOGC=" + os.Getenv("GOGC"), "HOME=" + dir}, env...), command...)
		s := newS3Server(t, "http://"+addr)
		if s.Dir = dir; s.awaitReady(t.Context(), ready, process.exited) {
			t.Cleanup(func() {
				if process.stop(); t.Failed() && process.output.Len() > 0 {
					t.Logf("the log of %s ends:\n%s", name, process.output.Bytes()[max(process.output.Len()-logTail, 0):])
				}
			})
			return s
		}
		if process.stop(); attempt == startAttempts {
			t.Fatalf("%s did not start:\n%s", name, &process.output)
		}
	}
}

func (s *S3Server) awaitReady(ctx context.Context, ready probe, exited <-chan struct{}) bool {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if ready(ctx, s.Client) == nil {
			return true
		}
		select {
		case <-time.After(startPoll):
		case <-exited:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func newS3Server(t testing.TB, endpoint string) *S3Server {
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	return &S3Server{Endpoint: endpoint, Client: s3.New(s3.Options{
		BaseEndpoint: &endpoint,
		UsePathStyle: true,
		Region:       region,
		Credentials:  credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
		HTTPClient:   &http.Client{Transport: transport},
		Retryer:      aws.NopRetryer{},
	})}
}

// Env returns the variables, as NAME=VALUE, that give an AWS SDK this server's
// keys and keep it from looking for others. They are the same for every server.
func (*S3Server) Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=" + secretKey,
		"AWS_REGION=" + region,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_SESSION_TOKEN=",
		"AWS_PROFILE=",
	}
}

// Setenv puts Env in this process's environment until the test ends.
func (s *S3Server) Setenv(t testing.TB) {
	for _, variable := range s.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// NewBucket makes an empty bucket and returns its URL, s3://NAME.
func (s *S3Server) NewBucket(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("bucket-%d", s.buckets.Add(1))
	if _, err := s.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name}); err != nil {
		t.Fatal(err)
	}
	return "s3://" + name
}

// NewVersionedBucket is NewBucket for a bucket that keeps versions.
func (s *S3Server) NewVersionedBucket(t testing.TB) string {
	t.Helper()
	url := s.NewBucket(t)
	s.SetVersioning(t, url, types.BucketVersioningStatusEnabled)
	return url
}

// SetVersioning enables or suspends a bucket's versioning.
func (s *S3Server) SetVersioning(t testing.TB, url string, status types.BucketVersioningStatus) {
	t.Helper()
	in := &s3.PutBucketVersioningInput{Bucket: bucketOf(url), VersioningConfiguration: &types.VersioningConfiguration{Status: status}}
	if _, err := s.Client.PutBucketVersioning(t.Context(), in); err != nil {
		t.Fatal(err)
	}
}

// Versions returns the key of each version and delete marker in a bucket.
func (s *S3Server) Versions(t testing.TB, url string) (keys []string) {
	t.Helper()
	for pages := s3.NewListObjectVersionsPaginator(s.Client, &s3.ListObjectVersionsInput{Bucket: bucketOf(url)}); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for _, v := range page.Versions {
			keys = append(keys, *v.Key)
		}
		for _, m := range page.DeleteMarkers {
			keys = append(keys, *m.Key)
		}
	}
	return keys
}

func bucketOf(url string) *string {
	name, _, _ := strings.Cut(strings.TrimPrefix(url, "s3://"), "/")
	return &name
}
