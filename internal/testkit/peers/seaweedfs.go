package peers

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// SeaweedFS starts a SeaweedFS server for the test: master, volume server, filer
// and S3 gateway in one process.
func SeaweedFS(t testing.TB) *S3Server {
	t.Helper()
	path := Tool(t, "weed")
	return startS3(t, "seaweedfs", makesBucket, func(dir string) (addr string, env, command []string) {
		env = []string{"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "WEED_MASTER_VOLUME_GROWTH_COPY_1=1"} // a bucket starts with one volume, not seven
		command = []string{
			path, "-logtostderr", "server", "-s3", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
			"-master.telemetry=false", "-s3.port.iceberg=0", "-master.electionTimeout=500ms",
			// Each bucket takes volumes of its own.
			"-volume.max=1000", "-master.volumeSizeLimitMB=1024",
			"-filer.localSocket=" + filepath.Join(dir, "filer.sock"), "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
		}
		for _, part := range []string{"master", "volume", "filer", "s3"} {
			addr = FreeAddr(t)
			grpc := portOf(FreeAddr(t))
			command = append(command, "-"+part+".port="+portOf(addr), "-"+part+".port.grpc="+grpc)
			t.Cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + grpc + ".sock") }) // no flag moves it
		}
		return addr, env, command
	})
}

// makesBucket is the probe for a gateway that may list buckets before it can make one.
func makesBucket(ctx context.Context, c *s3.Client) error {
	_, err := c.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new("ready-" + strings.ToLower(rand.Text()))})
	return err
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
