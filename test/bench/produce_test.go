package bench

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/internal/vfs"
)

const (
	volume      = gib // of one turn
	recordBytes = 1 << 10
	// window is about what an idempotent producer may have unacknowledged in one
	// partition: five batches of 1 MB. No sync of the broker's can cover more.
	window = 5 * mib
)

// BenchmarkDurableProduce takes turns with the bare disk. One idempotent
// producer sends 1 KiB records to one partition with acks=all.
func BenchmarkDurableProduce(b *testing.B) {
	payload := make([]byte, 4*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload)
	run := func(b *testing.B, turn func() figures) {
		reportMedians(b, func() figures {
			// Which way of syncing is faster depends on the disk.
			disk := max(diskRate(b, payload, volume), diskRate(b, payload, window))
			f := turn()
			f["disk-MiB/s"], f["%disk"] = disk, 100*f["MiB/s"]/disk
			return f
		})
	}

	// A segment that never closes is never uploaded. The disk takes each byte
	// once, as it does when the bucket is on other machines.
	alone := firnproc.Options{Settings: []string{"log.segment.bytes=" + strconv.Itoa(math.MaxInt32), "local.disk.bytes=8GiB"}}
	b.Run("client=encoded-once/uploads=none", func(b *testing.B) {
		run(b, func() figures { return produce(b, encodedOnce, payload, alone, false) })
	})
	b.Run("client=franz-go/uploads=none", func(b *testing.B) {
		run(b, func() figures { return produce(b, franzGo, payload, alone, false) })
	})
	// In these two, the disk takes each byte a second time, for the bucket.
	b.Run("client=franz-go/uploads=directory", func(b *testing.B) {
		run(b, func() figures { return produce(b, franzGo, payload, firnproc.Options{}, true) })
	})
	b.Run("client=franz-go/uploads=minio", func(b *testing.B) {
		server := peers.MinIO(b)
		run(b, func() figures {
			url := server.NewBucket(b)
			defer empty(b, server, url)
			return produce(b, franzGo, payload, firnproc.Options{Bucket: url, Endpoint: server.Endpoint, Env: server.Env()}, true)
		})
	})
}

// diskRate writes a new file in pieces of 1 MiB, and syncs it every so many bytes.
func diskRate(b *testing.B, payload []byte, syncBytes int) (mibPerSecond float64) {
	path := filepath.Join(b.TempDir(), "plain")
	f, err := vfs.OS.Create(path)
	must(b, err)
	defer func() { must(b, os.Remove(path)) }()
	defer f.Close()

	syscall.Sync() // no turn pays for the one before it
	began := time.Now()
	for at := 0; at < volume; at += mib {
		_, err := f.WriteAt(payload[at%len(payload):][:mib], int64(at))
		must(b, err)
		if end := at + mib; end%syncBytes == 0 || end == volume {
			must(b, f.Sync())
		}
	}
	return volume / mib / time.Since(began).Seconds()
}

// produce times a new broker from the first record to the last acknowledgement.
// Its CPU time is that of its whole life, with all of its uploads.
func produce(b *testing.B, connect producer, payload []byte, o firnproc.Options, uploads bool) figures {
	broker := firnproc.Start(b, o)
	defer func() { must(b, os.RemoveAll(broker.DataDir)) }()
	broker.CreateTopic("t", 1)
	send := connect(b, broker, payload)
	syscall.Sync()
	began := time.Now()
	acknowledged := send()
	took := time.Since(began)

	uploaded := broker.Metrics().Sum("firn_tiering_uploaded_bytes_total")
	if acknowledged < volume || !uploads && uploaded > 0 {
		b.Fatalf("of %d bytes, %d were acknowledged and %.0f uploaded", volume, acknowledged, uploaded)
	}
	end := broker.Kill
	if uploads {
		end = broker.Stop
	}
	return figures{
		"MiB/s":     volume / mib / took.Seconds(),
		"%uploaded": 100 * uploaded / volume,
		"cpu-s/GiB": end().CPU.Seconds() / (volume / gib),
	}
}

// empty keeps the turns from filling the disk.
func empty(b *testing.B, server *peers.S3Server, url string) {
	for _, key := range server.Versions(b, url) {
		_, err := server.Client.DeleteObject(b.Context(), &s3.DeleteObjectInput{Bucket: aws.String(strings.TrimPrefix(url, "s3://")), Key: &key})
		must(b, err)
	}
}
