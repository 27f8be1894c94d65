package peers

import (
	"path/filepath"
	"testing"
)

// MinIO starts a MinIO server for the test. Each setting is NAME=VALUE for its
// environment.
func MinIO(t testing.TB, settings ...string) *S3Server {
	t.Helper()
	path := Tool(t, "minio")
	return startS3(t, "minio", listsBuckets, func(dir string) (addr string, env, command []string) {
		addr = FreeAddr(t)
		env = []string{"MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey, "MINIO_UPDATE=off", "MINIO_BROWSER=off"}
		return addr, append(env, settings...), []string{path, "server", "--quiet", "--address", addr, filepath.Join(dir, "data")}
	})
}
