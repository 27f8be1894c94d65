// Package siege surrounds a broker that a test has started with every kind of
// client that costs it much and itself little, while one good client works.
package siege

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
)

const (
	hotTopic, coldTopic, wideTopic, bombTopic, goodTopic = "hot", "cold", "wide", "bombs", "good"

	// Records are of recordBytes, so that each is a batch, and a block of its own.
	recordBytes = 900 << 10
	hotRecords  = 16

	// longest ends a siege that its test has failed to.
	longest = 5 * time.Minute
)

// Size says how large a siege is.
type Size struct {
	Idle        int // connections that send nothing
	Each        int // connections of each kind that misbehaves
	ColdRecords int // of 900 KiB, in the bucket alone
	Partitions  int // that a Metadata request is told of
	BombBytes   int // what a batch inflates to, if its codec can
}

// A Siege is a broker, and what is done to it.
type Siege struct {
	Size
	t      testing.TB
	broker *firnproc.Broker
	pests  []*pest
	idle   []net.Conn
}

// Prepare gives a broker the topics that a siege needs.
func Prepare(t testing.TB, b *firnproc.Broker, size Size) *Siege {
	t.Helper()
	s := &Siege{Size: size, t: t, broker: b}
	b.CreateTopic(hotTopic, 1)
	b.CreateTopic(coldTopic, 1, "segment.bytes=8388608", "segment.ms=500", "local.retention.bytes=1")
	b.CreateTopic(wideTopic, size.Partitions)
	b.CreateTopic(bombTopic, 1)
	b.CreateTopic(goodTopic, 1)
	s.fill(hotTopic, hotRecords)
	s.fill(coldTopic, size.ColdRecords)
	firnproc.Eventually(t, func() error {
		if uploaded := b.Metrics().Sum("firn_tiering_uploaded_bytes_total"); uploaded < float64(size.ColdRecords*recordBytes) {
			return fmt.Errorf("only %.0f bytes have been uploaded", uploaded)
		}
		return nil
	})
	s.pests = s.allPests()
	return s
}

func (s *Siege) fill(topic string, records int) {
	client := s.broker.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	value := noise(recordBytes)
	for range records {
		s.must(client.ProduceSync(s.t.Context(), &kgo.Record{Topic: topic, Value: value}).FirstErr())
	}
}

// Run calls during while the siege is on. That begins once every connection of it
// has done its worst at least once. The idle ones must outlast it.
func (s *Siege) Run(during func()) {
	s.t.Helper()
	ctx, lift := context.WithTimeout(s.t.Context(), longest)
	var running, begun sync.WaitGroup
	defer func() {
		lift()
		running.Wait()
		for _, c := range s.idle {
			_ = c.Close()
		}
		s.idle = nil
	}()
	for range s.Idle {
		c, err := new(net.Dialer).DialContext(ctx, "tcp", s.broker.Addr)
		s.must(err)
		s.idle = append(s.idle, c)
	}
	for _, p := range s.pests {
		for range s.Each {
			begun.Add(1)
			running.Go(func() { p.run(ctx, s.broker.Addr, sync.OnceFunc(begun.Done)) })
		}
	}
	begun.Wait()
	during()
	for _, c := range s.idle {
		s.must(c.SetDeadline(time.Now().Add(firnproc.Patience)))
		s.must(send(c, versions))
	}
	for _, c := range s.idle {
		if err := receive(c); err != nil {
			s.t.Fatalf("an idle connection is not served: %v", err)
		}
	}
	s.must(ctx.Err())
}

func (s *Siege) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it cannot fail
	return b
}
