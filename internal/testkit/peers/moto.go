package peers

import (
	"net"
	"testing"
)

// Moto starts moto, which imitates AWS in memory. Every service answers at the
// server's Endpoint, and checks no signature or IAM policy.
func Moto(t testing.TB) *S3Server {
	t.Helper()
	path := Tool(t, "moto_server")
	return startS3(t, "moto", listsBuckets, func(string) (addr string, env, command []string) {
		addr = FreeAddr(t)
		host, port, _ := net.SplitHostPort(addr)
		env = []string{"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_REGION=" + region, "AWS_EC2_METADATA_DISABLED=true"}
		return addr, env, []string{path, "--host", host, "--port", port}
	})
}
