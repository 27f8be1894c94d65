package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/firnlog/firn/broker/internal/peer"
	"github.com/firnlog/firn/internal/credential"
)

// etcdTime bounds one request to etcd.
const etcdTime = 5 * time.Second

// Etcd says how to reach etcd.
type Etcd struct {
	Endpoints []string
	// Prefix starts the cluster's keys, so that several clusters can share one etcd.
	Prefix                    string
	CAFile, CertFile, KeyFile string
	User, PasswordFile        string
}

func (e Etcd) String() string { return "etcd at " + strings.Join(e.Endpoints, ",") }

func (e Etcd) clusterKey() string    { return strings.TrimSuffix(e.Prefix, "/") + "/cluster" }
func (e Etcd) membersPrefix() string { return strings.TrimSuffix(e.Prefix, "/") + "/brokers/" }

// dial returns a client to which etcd has answered.
func (e Etcd) dial(ctx context.Context) (*clientv3.Client, error) {
	c := clientv3.Config{
		Endpoints: e.Endpoints, Username: e.User, Logger: zap.NewNop(),
		DialTimeout: etcdTime, DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: etcdTime,
		// By itself gRPC would come to wait minutes, and an absent broker gets fenced.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: 300 * time.Millisecond}, MinConnectTimeout: etcdTime,
		})},
	}
	secure, err := e.secure()
	if err == nil && secure {
		c.TLS, err = e.tls()
	}
	if err == nil {
		c.Password, err = e.password()
	}
	if err != nil {
		return nil, err
	}
	client, err := clientv3.New(c)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, etcdTime)
		defer cancel()
		if _, err = client.Get(ctx, e.clusterKey()); err != nil {
			_ = client.Close()
		}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%s does not answer: %w; start it, or check --etcd and its TLS options", e, e.diagnose(ctx, c.TLS))
	case err != nil:
		return nil, fmt.Errorf("%s: %w; check --etcd-user and --etcd-password-file, and that the user may read and write %s", e, err, e.Prefix)
	}
	return client, nil
}

// secure reports whether the endpoints use TLS, which all or none must.
func (e Etcd) secure() (secure bool, err error) {
	// Before any is quoted, since a comma in a password splits it between two.
	if strings.Contains(strings.Join(e.Endpoints, ""), "@") {
		return false, errors.New("--etcd has a user in a URL; give --etcd-user and --etcd-password-file")
	}
	for i, endpoint := range e.Endpoints {
		u, err := url.Parse(endpoint)
		if !strings.Contains(endpoint, "://") {
			u, err = url.Parse("http://" + endpoint)
		}
		switch {
		case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Port() == "" || strings.Trim(u.Path, "/") != "":
			return false, fmt.Errorf("--etcd has %q; write http://HOST:PORT or https://HOST:PORT", endpoint)
		case i > 0 && secure != (u.Scheme == "https"):
			return false, errors.New("--etcd mixes http and https; use one")
		}
		secure = u.Scheme == "https"
	}
	if !secure && e.CAFile+e.CertFile+e.KeyFile != "" {
		return false, errors.New("etcd's TLS options need --etcd with https://")
	}
	return secure, nil
}

func (e Etcd) tls() (*tls.Config, error) {
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CAFile != "" {
		pem, err := credential.ReadFile(e.CAFile)
		if err == nil {
			c.RootCAs, err = credential.Authorities(pem)
		}
		if err != nil {
			return nil, fmt.Errorf("--etcd-ca: %w", err)
		}
	}
	if e.CertFile+e.KeyFile == "" {
		return c, nil
	}
	if e.CertFile == "" || e.KeyFile == "" {
		return nil, errors.New("give both --etcd-cert and --etcd-key, or neither")
	}
	// It is read for each connection, so that a renewed one needs no restart.
	c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(e.CertFile, e.KeyFile)
		return &pair, err
	}
	if _, err := c.GetClientCertificate(nil); err != nil {
		return nil, fmt.Errorf("--etcd-cert and --etcd-key: %w", err)
	}
	return c, nil
}

func (e Etcd) password() (string, error) {
	if (e.User == "") != (e.PasswordFile == "") {
		return "", errors.New("give both --etcd-user and --etcd-password-file, or neither")
	}
	if e.User == "" {
		return "", nil
	}
	password, err := credential.ReadPassword(e.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("--etcd-password-file: %w", err)
	}
	return password, nil
}

// diagnose finds why the first endpoint is silent, which etcd's client keeps to itself.
func (e Etcd) diagnose(ctx context.Context, secure *tls.Config) error {
	ctx, cancel := context.WithTimeout(ctx, etcdTime)
	defer cancel()
	_, address, found := strings.Cut(strings.TrimSuffix(e.Endpoints[0], "/"), "://")
	if !found {
		address = e.Endpoints[0]
	}
	conn, err := peer.Dial(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if secure != nil {
		secure = secure.Clone()
		secure.ServerName, _, _ = net.SplitHostPort(address)
		if err := tls.Client(conn, secure).HandshakeContext(ctx); err != nil {
			return err
		}
	}
	return errors.New("it takes connections, but may lack a quorum, or want TLS or a client certificate")
}
