package bench

import (
	"crypto/tls"
	"fmt"
	"testing"

	"github.com/firnlog/firn/internal/testkit/certs"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/kafkaproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/test/bench/internal/load"
)

const (
	tlsSection section = "With TLS"

	// tlsReplayBytes is smaller than replayBytes, since TLS is the slower.
	tlsReplayBytes = gib / 2
)

// over returns the same broker, with its loads sent to a listener with TLS.
func (c *contender) over(addr string, config *tls.Config) *contender {
	secure := *c
	secure.addr, secure.tls = addr, config
	return &secure
}

// listeners are one broker, reached with TLS and without.
type listeners struct{ secure, plain *contender }

func startWithTLS(b *testing.B) (ours, theirs listeners) {
	ca := certs.New(b)
	keystore := []string{"ssl.keystore.type=PEM", "ssl.keystore.location=" + ca.Issue("broker").Keystore}
	plain, ourAddr, theirAddr := firnproc.ReserveAddr(b), firnproc.ReserveAddr(b), firnproc.ReserveAddr(b)
	firn := startFirn(b, firnproc.Options{
		Addr: plain, Settings: append(keystore, "listeners=PLAINTEXT://"+plain+",SSL://"+ourAddr, "admin.listener.name=PLAINTEXT"),
	})
	// Left to itself Kafka chooses AES-256, where Go chooses the cheaper AES-128.
	kafka := startKafkaWith(b, kafkaproc.Options{
		Listeners: []string{"SSL://" + theirAddr}, Settings: append(keystore, "ssl.cipher.suites=TLS_AES_128_GCM_SHA256"),
	})

	client := ca.Client(nil)
	for _, addr := range []string{ourAddr, theirAddr} {
		conn, err := tls.Dial("tcp", addr, client)
		must.Pass(b, err)
		if suite := conn.ConnectionState().CipherSuite; suite != tls.TLS_AES_128_GCM_SHA256 {
			b.Fatalf("the broker at %s chose %s, so the two would not do the same work", addr, tls.CipherSuiteName(suite))
		}
		must.Pass(b, conn.Close())
	}
	return listeners{firn.over(ourAddr, client), firn.contender}, listeners{kafka.over(theirAddr, client), kafka.contender}
}

// BenchmarkTLS has Firn take turns with Kafka, both with TLS, and with itself in plaintext.
func BenchmarkTLS(b *testing.B) {
	ours, theirs := startWithTLS(b)
	compare := func(b *testing.B, work string, turn func(*contender) figures) {
		results := takeTurns(b,
			func() figures { return turn(ours.secure) },
			func() figures { return turn(theirs.secure) },
			func() figures { return turn(ours.plain) },
		)
		tlsSection.add(b,
			versus(work, rate, results[0], peer{"Kafka", results[1]}, atLeast(1)),
			versus(work+", beside plaintext", rate, results[0], peer{"plaintext", results[2]}, noTarget),
		)
	}
	const partitions = 8
	producers := []producer{encoded(), franzGo()}
	readers := []struct {
		name string
		read load.Replay
	}{{"undecoded", load.ReplayUndecoded}, {"franz-go", load.ReplayFranzGo}}
	ourTopic, theirTopic := fill(b, ours.plain, partitions, tlsReplayBytes, wholeTurn), fill(b, theirs.plain, partitions, tlsReplayBytes, wholeTurn)
	// This is hotReplay, but that its first reading is in plaintext, to save time.
	replayFrom := func(b *testing.B, c *contender, read load.Replay) figures {
		topic := ourTopic
		if c == theirs.secure {
			topic = theirTopic
		}
		replay(b, c, topic, load.ReplayUndecoded)
		topic.Addr, topic.TLS = c.addr, c.tls
		return replay(b, c, topic, read)
	}
	warmUp(func(i int) {
		producers[i%2].turn(b, theirs.secure, shape{recordBytes: kib, partitions: partitions, leaderAck: i%4 < 2}, 128*mib, wholeTurn)
		if i%4 == 0 { // a replay is the longer, and has less code to compile
			replayFrom(b, theirs.secure, readers[i/4%2].read)
		}
	})

	for _, r := range readers {
		b.Run("replay/"+r.name, func(b *testing.B) {
			compare(b, fmt.Sprintf("Hot replay, %s, %s", plural(partitions, "consumer"), r.name), func(c *contender) figures {
				return replayFrom(b, c, r.read)
			})
		})
	}
	ours.plain.drop(b, ourTopic)
	theirs.plain.drop(b, theirTopic)
	for _, acks := range []string{"all", "1"} {
		for _, p := range producers {
			b.Run("acks="+acks+"/"+p.name, func(b *testing.B) {
				s := shape{recordBytes: kib, partitions: partitions, leaderAck: acks == "1"}
				size := p.volume(b, s, ours.secure, theirs.secure)
				compare(b, fmt.Sprintf("Produce with `acks=%s`, %s", acks, p.name), func(c *contender) figures { return p.turn(b, c, s, size, wholeTurn) })
			})
		}
	}
}
