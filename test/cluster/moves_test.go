package cluster

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

func TestARollingRestartFailsNoWrite(t *testing.T) {
	s := newScene(t)
	for _, b := range s.Brokers {
		b.Leave()
		b.Start()
		s.carriesOn(s.Brokers...)
	}
	s.end()
}

func TestAFourthBrokerTakesItsShareWithNoDataCopied(t *testing.T) {
	const topic, parts, recordBytes = "bulk", 8, 512 << 10
	s := newScene(t)
	s.Brokers[0].CreateTopic(topic, parts)
	var records []*kgo.Record
	for p := range int32(parts) {
		records = append(records, &kgo.Record{Topic: topic, Partition: p, Value: make([]byte, recordBytes)})
		rand.Read(records[p].Value)
	}
	must.Pass(t, s.load.client().ProduceSync(t.Context(), records...).FirstErr())
	firnproc.Eventually(t, func() error { return failure(s.Brokers[1].Try("", "compact", topic)) }) // which uploads it
	prefix := s.prefix(topic)
	for _, b := range s.Brokers {
		b.Proxy.ResetRequests()
	}

	newcomer := s.Add()
	newcomer.Start()
	s.carriesOn(s.Brokers...)
	var moved int64
	for _, b := range s.Brokers {
		for _, r := range b.Proxy.Requests() {
			if strings.HasPrefix(r.Key, prefix) {
				moved += r.Uploaded + r.Returned
			}
		}
	}
	copies, err := filepath.Glob(filepath.Join(newcomer.DataDir, topic+"-*", "*.log"))
	must.Pass(t, err)
	for _, path := range copies {
		if info, err := os.Stat(path); err == nil {
			moved += info.Size()
		}
	}
	if moved == 0 || moved > recordBytes/4 {
		t.Errorf("the move took %d bytes, want its manifests and much less than one partition's %d", moved, recordBytes)
	}

	reader := s.load.client(kgo.ConsumeTopics(topic))
	for read := 0; read < parts; {
		for _, r := range s.load.poll(reader) {
			if read++; !bytes.Equal(r.Value, records[r.Partition].Value) {
				t.Fatalf("partition %d has another record", r.Partition)
			}
		}
	}
	s.end()
}

func TestASingleBrokerBecomesAClusterByAddingEtcd(t *testing.T) {
	s, joining := newLoneScene(t, 1)
	b := s.Brokers[0]
	b.Stop()
	b.Flags = joining
	b.Start()
	s.Add().Start()
	s.Add().Start()
	s.carriesOn(s.Brokers...)
	s.end()
}

func TestAnErasureReachesJournalsAndFormerOwnersThroughMoves(t *testing.T) {
	const topic = "people"
	s := newScene(t, "bucket.late.write.ms=1000")
	s.Brokers[0].CreateTopic(topic, partitions)
	producer := s.load.client()
	write := func() {
		var records []*kgo.Record
		for p := range int32(partitions) {
			for _, key := range []string{"ada", "grace"} {
				records = append(records, &kgo.Record{Topic: topic, Partition: p, Key: []byte(key), Value: []byte("secret")})
			}
		}
		must.Pass(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	find := func(key string) firnproc.Result {
		args := []string{"find", "--topic", topic, "--key", key}
		for _, b := range s.Brokers {
			args = append(args, "--data-dir", b.DataDir)
		}
		return s.Run(args...)
	}

	// One former owner has left in good order, and one is down with the records on its disk.
	write()
	s.Brokers[0].Leave()
	s.Brokers[0].Start()
	s.Settle(s.Brokers...)
	write()
	_, absent := s.roles()
	absent.Kill()
	controller := s.carriesOn(s.Without(absent)...)
	write()
	s.exits(1, find("ada"))

	asked := s.Without(absent, controller)[0]
	var output bytes.Buffer
	erase := peers.Command(t, firnproc.Binary(t), "erase", "--topic", topic, "--key", "ada", "--wait", "--max-wait", firnproc.Patience.String(), "--admin", asked.Admin)
	erase.Env, erase.Stdout, erase.Stderr = firnproc.Environ(), &output, &output
	must.Pass(t, erase.Start())
	s.Add().Start()
	s.Settle(s.Without(absent)...)
	absent.Launch()
	if err := erase.Wait(); err != nil {
		t.Fatalf("firn erase: %v\n%s", err, &output)
	}
	s.exits(0, find("ada"))
	s.exits(1, find("grace"))
	s.carriesOn(s.Brokers...)
	s.end()
}
