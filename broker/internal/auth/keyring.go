package auth

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/firnlog/firn/internal/credential"
)

// reloadTime is how long the files are taken to be unchanged.
const reloadTime = time.Second

// TLS is how a port encrypts, and what it makes of certificates.
type TLS struct {
	Chain, Key, Trust      credential.Source
	ClientAuth             tls.ClientAuthType
	MinVersion, MaxVersion uint16
	CipherSuites           []uint16
	Rules                  Rules
}

// A keyring follows a port's files. It looks at them when a client connects, so it
// needs no goroutine, and it compares their bytes, so any way to replace them works.
type keyring struct {
	source *TLS
	logger *slog.Logger

	mu      sync.Mutex
	config  *tls.Config
	loaded  [][]byte
	looked  time.Time
	failure string // the last that was logged
}

func newKeyring(source *TLS, logger *slog.Logger) (*keyring, error) {
	k := &keyring{source: source, logger: logger, looked: time.Now()}
	_, err := k.load()
	return k, err
}

// current keeps the last good config while the files are bad, as they are between
// the writes of a new certificate and of its key.
func (k *keyring) current() *tls.Config {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.looked) < reloadTime {
		return k.config
	}
	k.looked = time.Now()
	changed, err := k.load()
	switch {
	case err == nil:
		if k.failure = ""; changed {
			k.logger.Info("loaded new TLS files", "expires", k.config.Certificates[0].Leaf.NotAfter)
		}
	case err.Error() != k.failure:
		k.failure = err.Error()
		k.logger.Warn("cannot load the new TLS files, so the old ones stay in use", "error", err)
	}
	return k.config
}

func (k *keyring) load() (changed bool, err error) {
	s, files := k.source, make([][]byte, 3)
	for i, p := range []credential.Source{s.Chain, s.Key, s.Trust} {
		if files[i], err = p.Read(); err != nil {
			return false, err
		}
	}
	if slices.EqualFunc(files, k.loaded, bytes.Equal) {
		return false, nil
	}
	pair, err := credential.KeyPair(files[0], files[1])
	if err != nil && s.Key.Setting != s.Chain.Setting {
		return false, fmt.Errorf("%s and %w", s.Chain.Setting, s.Key.Explain(err))
	} else if err != nil {
		return false, s.Chain.Explain(err)
	}
	c := &tls.Config{
		Certificates: []tls.Certificate{pair}, ClientAuth: s.ClientAuth, MinVersion: s.MinVersion, MaxVersion: s.MaxVersion, CipherSuites: s.CipherSuites,
		// A ticket would let in a client whose authority is no longer trusted.
		SessionTicketsDisabled: true,
	}
	if s.ClientAuth != tls.NoClientCert {
		if c.ClientCAs, err = credential.Authorities(files[2]); err != nil {
			return false, s.Trust.Explain(err)
		}
	}
	if now := time.Now(); now.After(pair.Leaf.NotAfter) || now.Before(pair.Leaf.NotBefore) {
		k.logger.Warn("the certificate is not valid now, so clients will refuse it", "from", pair.Leaf.NotBefore, "until", pair.Leaf.NotAfter)
	}
	k.config, k.loaded = c, files
	return true, nil
}
