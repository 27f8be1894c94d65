// Package config reads a broker's settings, by Kafka's names and Firn's own.
//
// A Kafka server.properties is accepted as it is: what means nothing here is
// named in one warning. But a name that nobody knows is an error, and so is
// any security that Firn would have to serve without.
//
// To honour another setting, give Settings a field and the table a row.
package config

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/cluster"
	"github.com/firnlog/firn/broker/internal/group"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/internal/setting"
	"github.com/firnlog/firn/internal/topicconfig"
)

// In a cluster, a topic is journaled unless it asks not to be.
const defaultFactor, clusterFactor = "default.replication.factor", 3

// Settings are a broker's effective settings.
type Settings struct {
	// These are empty, and NodeID is -1, unless they were set.
	DataDir, Admin, Bucket, S3Endpoint, Rack string
	NodeID                                   int32

	// Listeners has at least one, and first the one that flags stand for.
	Listeners []*Listener
	// Other brokers connect to PeerListener, and the admin port is protected as AdminListener is.
	PeerListener, AdminListener *Listener
	Auth                        auth.Config
	LoginTimeout                time.Duration

	Encryption, KMSKeyID string
	BucketKey            bool

	Etcd                            cluster.Etcd
	SessionTimeout, JournalInterval time.Duration
	JournalBytes                    int64

	NumPartitions                  int32
	DefaultReplicationFactor       int16
	AutoCreateTopics, DeleteTopics bool
	TopicDefaults                  topicconfig.Defaults

	SocketRequestMaxBytes, FetchMaxBytes, MaxConnections int
	ConnectionsMaxIdle                                   time.Duration // 0: no limit
	MaxConnectionsPerIP                                  int
	MaxConnectionsOverrides                              map[netip.Addr]int
	RequestMemoryBytes                                   int64
	FetchSessions                                        int

	Groups              group.Config
	OffsetsPartitions   int32
	OffsetsSegmentBytes int64
	OffsetsTimeout      time.Duration

	Transactions            txn.Config
	TransactionPartitions   int32
	TransactionSegmentBytes int64

	UploadMaxLag, ProducerExpiry                   time.Duration
	LateWrite                                      time.Duration // 0: by the kind of bucket
	ObjectBytes, CacheBytes, CompactionMemoryBytes int64
	LocalDiskBytes                                 int64   // 0: from the free space
	CleanerBytesPerSecond                          float64 // 0: no limit
	CleanerThreads                                 int     // 0: the compactor chooses

	given map[string]setting.Value
}

// Parse checks values, and fills in the defaults. There is at most one
// warning. It lists names only, as an ignored value may be a password.
func Parse(values map[string]string) (s *Settings, warnings []string, err error) {
	ignored, err := checkNames(values)
	if err != nil {
		return nil, nil, err
	}
	s = &Settings{NodeID: -1, given: map[string]setting.Value{}}
	for _, row := range table {
		if err := s.apply(row, values); err != nil {
			return nil, nil, err
		}
	}
	if _, set := s.given[defaultFactor]; !set && len(s.Etcd.Endpoints) > 0 {
		s.DefaultReplicationFactor, s.given[defaultFactor] = clusterFactor, setting.Value{Text: strconv.Itoa(clusterFactor), Int: clusterFactor}
	}
	if s.TopicDefaults, err = topicconfig.NewDefaults(values); err != nil {
		return nil, nil, err
	}
	if old, ok := s.given["broker.id"]; ok && old.Int >= 0 && old.Int != int64(s.NodeID) {
		return nil, nil, fmt.Errorf("node.id is %d and broker.id is %d; keep only node.id", s.NodeID, old.Int)
	}
	if g := s.Groups; g.MinSessionMs > g.MaxSessionMs {
		return nil, nil, fmt.Errorf("group.min.session.timeout.ms is %d, above group.max.session.timeout.ms of %d, so no consumer could join a group", g.MinSessionMs, g.MaxSessionMs)
	}
	if err := s.readListeners(); err != nil {
		return nil, nil, err
	}
	unused, err := s.readSecurity(values)
	if err == nil {
		err = s.chooseListeners()
	}
	if err != nil {
		return nil, nil, err
	}
	if ignored = slices.Concat(ignored, unused, s.spareDirs()); len(ignored) > 0 {
		warnings = []string{"these Kafka settings have no effect in Firn: " + strings.Join(ignored, ", ")}
	}
	return s, warnings, nil
}

func (s *Settings) apply(row row, values map[string]string) error {
	text, given := values[row.name]
	if !given {
		if text = row.fallback; text == "" {
			return nil
		}
	}
	v, err := row.kind.Parse(text)
	if err != nil {
		return fmt.Errorf("%w %s=%q: %w", topicconfig.ErrInvalid, row.name, text, err)
	}
	if given {
		s.given[row.name] = v
	}
	if row.set != nil {
		row.set(s, v)
	}
	return nil
}

// spareDirs names the log directories that are not used.
func (s *Settings) spareDirs() (spare []string) {
	for _, dir := range s.given["log.dirs"].List {
		if dir != s.DataDir && dir != "" {
			spare = append(spare, "the directory "+dir+" in log.dirs")
		}
	}
	return spare
}

// checkNames returns the names that have no effect. Its error lists every
// unknown name, so that a file can be mended in one go.
func checkNames(values map[string]string) (ignored []string, err error) {
	effective := knownNames()
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch hasEffect, known := effective[name]; {
		case hasEffect, strings.HasPrefix(name, listenerPrefix): // readSecurity judges those
		case known || belongsToPlugin(name):
			ignored = append(ignored, name)
		default:
			unknown = append(unknown, fmt.Sprintf("unknown setting %s: %s", quoteName(name), suggest(name, effective)))
		}
	}
	if unknown != nil {
		return nil, errors.New(strings.Join(unknown, "; "))
	}
	return ignored, nil
}

// ConnectionsFrom returns how many Kafka connections an address may have open.
func (s *Settings) ConnectionsFrom(addr netip.Addr) int {
	if n, ok := s.MaxConnectionsOverrides[addr]; ok {
		return n
	}
	return s.MaxConnectionsPerIP
}
