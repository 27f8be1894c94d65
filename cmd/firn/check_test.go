package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/broker"
	"github.com/firnlog/firn/internal/testkit/peers"
)

func TestCheckExitsWithItsVerdictAndNamesEachFault(t *testing.T) {
	s, bucket := stoppedBroker(t)
	s.answers("check", 0, "The bucket is sound", "2 partitions")
	s.answers("check --json", 0, `"sound": true`)
	s.fails("check --bucket file://"+bucket+"/topics", "holds no catalog")
	s.fails("check --grace -1s", "negative")

	segments, _ := filepath.Glob(filepath.Join(bucket, "topics/*/1/*.seg"))
	key := strings.TrimPrefix(segments[0], bucket+"/")
	other := key[:len(key)-len("0123456789abcdef.seg")] + "0123456789abcdef.seg"
	if err := os.Rename(segments[0], filepath.Join(bucket, other)); err != nil {
		t.Fatal(err)
	}
	s.answers("check", 1, "missing users-1 "+key, "orphan users-1 "+other, "The bucket has 2 faults")
	if err := os.WriteFile(filepath.Join(bucket, "topics", "notes"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s.answers("check", 1, "orphan - topics/notes")
	s.answers("check --json", 1, `"sound": false`,
		`"kind": "orphan", "name": "`+other+`", "topic": "users", "partition": 1,`,
		`"kind": "orphan", "name": "topics/notes", "partition": -1,`)

	if err := os.Symlink(segments[0], segments[0]); err != nil { // a loop, which not even root can read
		t.Fatal(err)
	}
	s.answers("check", 2)
}

func TestAuditsGiveNoFalseAlarmBesideABusyBroker(t *testing.T) {
	auditUnderLoad(withBroker(t, nil), 8)
}

func TestAuditsOnMinIO(t *testing.T) {
	server := peers.MinIO(t)
	server.Setenv(t)
	on := func(t *testing.T, bucket string) *shell {
		s := newShell(t)
		s.startBroker(broker.Config{DataDir: t.TempDir(), Listen: anyPort, Bucket: bucket, S3Endpoint: server.Endpoint})
		s.env["FIRN_S3_ENDPOINT"] = server.Endpoint
		return s
	}

	t.Run("give no false alarm beside a busy broker, with versions", func(t *testing.T) {
		auditUnderLoad(on(t, server.NewVersionedBucket(t)), 2)
	})

	t.Run("see what Object Lock keeps from an erasure, also beneath a marker", func(t *testing.T) {
		name := aws.String("locked")
		_, err := server.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: name, ObjectLockEnabledForBucket: aws.Bool(true)})
		if err != nil {
			t.Fatal(err)
		}
		s := on(t, "s3://locked")
		s.pipe("ada:London\ngrace:Paris\n", "produce users -K :").succeeds()
		s.run("compact users")
		var found findReport
		if err := json.Unmarshal([]byte(s.answers("find --topic users --key ada --json", 1)), &found); err != nil {
			t.Fatal(err)
		}
		held := found.Hits[0]
		hold := func(status types.ObjectLockLegalHoldStatus) {
			in := &s3.PutObjectLegalHoldInput{Bucket: name, Key: &held.Name, VersionId: &held.Version, LegalHold: &types.ObjectLockLegalHold{Status: status}}
			if _, err := server.Client.PutObjectLegalHold(t.Context(), in); err != nil {
				t.Fatal(err)
			}
		}
		hold(types.ObjectLockLegalHoldStatusOn)
		erasing := s.pipe("", "erase --topic users --key ada --wait")
		erasing.awaits(erasing.stderr, "Object Lock")
		if _, err := server.Client.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: name, Key: &held.Name}); err != nil {
			t.Fatal(err)
		}
		s.answers("find --topic users --key ada", 1, held.Name+", noncurrent version "+held.Version, "An erasure that is not done")

		hold(types.ObjectLockLegalHoldStatusOff)
		erasing.succeeds()
		s.answers("find --topic users --key ada --data-dir "+s.broker.Config().DataDir, 0)
		s.answers("check", 0)
	})
}

// auditUnderLoad audits until the audits, and each kind of work, have had their rounds.
func auditUnderLoad(s *shell, rounds int) {
	// Work makes versions and receipts, which make the audits slower, so it must not run on for ever.
	const maxLead = 10
	t := s.t
	s.run("topic create users -p 2 -c cleanup.policy=compact -c segment.ms=50 -c min.cleanable.dirty.ratio=0 -c local.retention.ms=0")
	s.run("topic create events -p 1 -c segment.ms=50 -c retention.ms=300")
	s.pipe("stays:1\n", "produce users -K :").succeeds()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.broker.Addr()), kgo.ProducerLinger(0))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	exits := func(code int, lines ...string) error {
		for _, line := range lines {
			out := newOutput()
			p := &process{stdin: strings.NewReader("k:v\n"), stdout: out, stderr: out, getenv: func(name string) string { return s.env[name] }}
			if got := run(t.Context(), strings.Fields(line), p); got != code {
				return fmt.Errorf("firn %s exited %d, want %d: %s", line, got, code, out)
			}
		}
		return nil
	}
	kinds := []func(round int) error{
		func(int) (err error) {
			for i := 0; i < 20 && err == nil; i++ {
				key := fmt.Append(nil, i)
				err = client.ProduceSync(t.Context(), &kgo.Record{Topic: "users", Key: key, Value: key}, &kgo.Record{Topic: "events", Key: key, Value: key}).FirstErr()
			}
			return err
		},
		func(int) error { return exits(0, "compact users") },
		// Nobody else writes this key: compaction could then take every match before the search.
		func(int) error { return exits(0, "produce users -K :", "erase --topic users --key k --wait") },
		func(round int) error {
			name := fmt.Sprint("brief", round)
			return exits(0, "topic create "+name+" -p 1", "produce "+name+" -K :", "compact "+name, "topic delete "+name)
		},
		func(int) error { return exits(0, "check") },
		func(int) error {
			return exits(1, "find --topic users --key stays --data-dir "+s.broker.Config().DataDir)
		},
	}
	var workers sync.WaitGroup
	var finished atomic.Int32
	for _, work := range kinds {
		workers.Go(func() {
			for round := 1; ctx.Err() == nil && round <= maxLead*rounds; round++ {
				if err := work(round); err != nil {
					t.Error(err)
					stop()
				} else if round == rounds && int(finished.Add(1)) == len(kinds) {
					stop()
				}
			}
		})
	}
	workers.Wait()
}
