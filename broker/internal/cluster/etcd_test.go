package cluster

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/firnlog/firn/internal/testkit/etcdtest"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/uid"
)

const password = "hunter2"

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	expect(t, "error", os.WriteFile(path, []byte(text), 0o600), nil)
	return path
}

// certify returns the files of a certificate for loopback that vouches for itself.
func certify(t *testing.T) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expect(t, "error", err, nil)
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	expect(t, "error", err, nil)
	secret, err := x509.MarshalPKCS8PrivateKey(private)
	expect(t, "error", err, nil)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return file(t, encode("CERTIFICATE", signed)), file(t, encode("PRIVATE KEY", secret))
}

func at(endpoints ...string) Etcd { return Etcd{Endpoints: endpoints, Prefix: "/firn"} }

func (e Etcd) withTLS(ca, cert, key string) Etcd {
	e.CAFile, e.CertFile, e.KeyFile = ca, cert, key
	return e
}

func (e Etcd) as(user, passwordFile string) Etcd {
	e.User, e.PasswordFile = user, passwordFile
	return e
}

// use does to etcd what a broker does first.
func use(ctx context.Context, e Etcd) error {
	client, err := e.dial(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = (&registry{e, client}).bind(ctx, uid.New())
	return err
}

type mistake struct {
	Etcd
	want string
}

// expectRefused tries all at once, since etcd's silence takes seconds to tell.
func expectRefused(t *testing.T, mistakes []mistake) {
	var tries sync.WaitGroup
	for _, m := range mistakes {
		tries.Go(func() {
			if err := use(t.Context(), m.Etcd); err == nil || !strings.Contains(err.Error(), m.want) || strings.Contains(err.Error(), password) {
				t.Errorf("got the error %v, want one with %q and no password", err, m.want)
			}
		})
	}
	tries.Wait()
}

func TestEachMistakeInEtcdsOptionsIsNamed(t *testing.T) {
	address, missing := firnproc.ReserveAddr(t), filepath.Join(t.TempDir(), "missing")
	plain, secure := at(address), at("https://"+address)
	cert, key := certify(t)
	_, otherKey := certify(t)
	expectRefused(t, []mistake{
		{at("127.0.0.1"), "write http://HOST:PORT"},
		{at("ftp://" + address), "write http://HOST:PORT"},
		{at("http://" + address + "/v3"), "write http://HOST:PORT"},
		{at("http://"+address, "https://"+address), "mixes http and https"},
		{at("http://firn:" + password + "@" + address), "give --etcd-user"},
		{at("http://firn:"+password, "x@"+address), "give --etcd-user"}, // the password had a comma
		{plain.withTLS(cert, "", ""), "need --etcd with https://"},
		{secure.withTLS(missing, "", ""), "--etcd-ca: the file cannot be read"},
		{secure.withTLS(key, "", ""), "holds no PEM certificate"},
		{secure.withTLS(cert, cert, ""), "both --etcd-cert and --etcd-key"},
		{secure.withTLS(cert, cert, otherKey), "does not match"},
		{plain.as("firn", ""), "both --etcd-user and --etcd-password-file"},
		{plain.as("", file(t, password)), "both --etcd-user and --etcd-password-file"},
		{plain.as("firn", missing), "--etcd-password-file: the file cannot be read: no such file"},
		{plain.as("firn", password), "--etcd-password-file: the file cannot be read"},
		{plain.as("firn", file(t, "\ufeff\r\n")), "is empty"},
	})
}

func TestEtcdIsReachedOverTLSAndItsSilenceIsExplained(t *testing.T) {
	t.Parallel()
	serverCert, serverKey := certify(t)
	cert, key := certify(t)
	server := etcdtest.Start(t, func(c *embed.Config) {
		c.ListenClientUrls[0].Scheme = "https"
		info := &c.ClientTLSInfo
		info.CertFile, info.KeyFile, info.TrustedCAFile, info.ClientCertAuth = serverCert, serverKey, cert, true
	})
	expect(t, "error", use(t.Context(), at(server.URL).withTLS(serverCert, cert, key)), nil)
	if testing.Short() {
		return
	}
	expectRefused(t, []mistake{
		{at(server.URL).withTLS(cert, cert, key), "unknown authority"},
		{at(server.URL).withTLS(serverCert, "", ""), "client certificate"},
		{at(strings.Replace(server.URL, "https", "http", 1)), "want TLS"},
		{at(firnproc.ReserveAddr(t)), "connection refused"},
		{at(firnproc.ReserveAddr(t)).as("firn", file(t, password)), "connection refused"},
	})
}

func TestAUserWhoMayWriteThePrefixIsLetIn(t *testing.T) {
	t.Parallel()
	e, ctx := at(etcdtest.Start(t, func(c *embed.Config) { c.BcryptCost = 4 }).URL), t.Context()
	admin, err := e.dial(ctx)
	expect(t, "error", err, nil)
	defer admin.Close()
	must := func(_ any, err error) { t.Helper(); expect(t, "error", err, nil) }
	for _, name := range []string{"root", "firn"} {
		must(admin.UserAdd(ctx, name, password))
		must(admin.RoleAdd(ctx, name))
		must(admin.UserGrantRole(ctx, name, name))
	}
	must(admin.RoleGrantPermission(ctx, "firn", "/firn/", clientv3.GetPrefixRangeEnd("/firn/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	must(admin.AuthEnable(ctx))

	for _, text := range []string{password, password + "\n", password + "\r\n", "\ufeff" + password + "\r\n"} {
		expect(t, "error", use(ctx, e.as("firn", file(t, text))), nil)
	}
	elsewhere := e.as("firn", file(t, password))
	elsewhere.Prefix = "/other"
	expectRefused(t, []mistake{
		{e, "check --etcd-user"},
		{e.as("firn", file(t, password+"3")), "authentication failed"},
		{e.as("nobody", file(t, password)), "authentication failed"},
		{elsewhere, "may read and write /other"},
	})
}
