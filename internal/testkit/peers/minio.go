package peers

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	startTimeout = time.Minute
	startPoll    = 20 * time.Millisecond
	// Another process may take a free port before the server binds it.
	startAttempts = 3
)

// MinIO starts a MinIO server for the test. Each setting is NAME=VALUE for its
// environment.
func MinIO(t testing.TB, settings ...string) *S3Server {
	t.Helper()
	path := program(t, "minio", "run scripts/install-tools minio")
	for attempt := 1; ; attempt++ {
		dir, err := os.MkdirTemp("", "firn-minio-") // the server's keeper deletes it, also after a kill
		if err != nil {
			t.Fatal(err)
		}
		env := append([]string{
			"PATH=" + os.Getenv("PATH"), "HOME=" + dir,
			"MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey,
			"MINIO_UPDATE=off", "MINIO_BROWSER=off",
		}, settings...)
		addr := FreeAddr(t)
		process := startServer(t, dir, env, path, "server", "--quiet", "--address", addr, filepath.Join(dir, "data"))
		s := newS3Server(t, "http://"+addr)
		if s.Dir = dir; s.awaitReady(t.Context(), process.exited) {
			return s
		}
		if process.stop(); attempt == startAttempts {
			t.Fatalf("MinIO did not start:\n%s", &process.output)
		}
	}
}

func (s *S3Server) awaitReady(ctx context.Context, exited <-chan struct{}) bool {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if _, err := s.Client.ListBuckets(ctx, &s3.ListBucketsInput{}); err == nil {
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
