package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

// The scanner shares no code with Firn, and knows none of its formats. It looks
// at every byte of every object version and local file: as it is, as base64, and
// as the start of a Kafka batch, which franz-go then inflates.

var (
	secretPattern = regexp.MustCompile(`secret-[a-z0-9-]+\.`)
	base64Pattern = regexp.MustCompile(`[A-Za-z0-9+/]{8,}=*`)
	castagnoli    = crc32.MakeTable(crc32.Castagnoli)
)

// A blob is an object version or a local file.
type blob struct {
	name  string
	local bool
	data  []byte
}

// A sighting is a secret in a blob. codec is that of its batch, or -1.
type sighting struct {
	secret, name string
	local        bool
	codec        int
}

func (b *bucket) name() *string { return aws.String(strings.TrimPrefix(b.url, "s3://")) }

func (b *bucket) listVersions(prefix string) (versions []types.ObjectVersion) {
	b.t.Helper()
	for pages := s3.NewListObjectVersionsPaginator(b.server.Client, &s3.ListObjectVersionsInput{Bucket: b.name(), Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(b.t.Context())
		must.Pass(b.t, err)
		versions = append(versions, page.Versions...)
	}
	return versions
}

// versions reads what a listing shows. One that is deleted in between gives an error.
func (b *bucket) versions(prefix string) (blobs []blob, err error) {
	b.t.Helper()
	for _, v := range b.listVersions(prefix) {
		object, err := b.server.Client.GetObject(b.t.Context(), &s3.GetObjectInput{Bucket: b.name(), Key: v.Key, VersionId: v.VersionId})
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(object.Body)
		if err := errors.Join(err, object.Body.Close()); err != nil {
			return nil, err
		}
		blobs = append(blobs, blob{name: *v.Key, data: data})
	}
	return blobs, nil
}

// stored returns all that the disk and the bucket hold. It starts again if something moves.
func (b *bucket) stored(dataDir string) (blobs []blob) {
	b.t.Helper()
	firnproc.Eventually(b.t, func() error {
		blobs = nil
		// Records move from the disk to the bucket, so none slips between the two.
		walkErr := filepath.WalkDir(dataDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := os.ReadFile(path)
			blobs = append(blobs, blob{path, true, data})
			return err
		})
		versions, err := b.versions("")
		blobs = append(blobs, versions...)
		return errors.Join(walkErr, err)
	})
	return blobs
}

// scan returns the sightings of the secrets that start with a prefix.
func (b *bucket) scan(dataDir, prefix string) (found []sighting) {
	b.t.Helper()
	for _, blob := range b.stored(dataDir) {
		look := func(data []byte, codec int) {
			for _, secret := range secretPattern.FindAll(data, -1) {
				if s := (sighting{string(secret), blob.name, blob.local, codec}); strings.HasPrefix(s.secret, prefix) && !slices.Contains(found, s) {
					found = append(found, s)
				}
			}
		}
		look(blob.data, -1)
		for _, text := range base64Pattern.FindAll(blob.data, -1) {
			decoded, _ := base64.StdEncoding.AppendDecode(nil, text) // as far as it goes
			look(decoded, -1)
		}
		for at := range blob.data {
			if batch, ok := batchAt(blob.data[at:]); ok {
				codec := batch.Attributes & 7
				records, err := kgo.DefaultDecompressor().Decompress(batch.Records, kgo.CompressionCodecType(codec))
				must.Pass(b.t, err)
				look(records, int(codec))
			}
		}
	}
	return found
}

func batchAt(data []byte) (batch kmsg.RecordBatch, ok bool) {
	const lengthAt, countedFrom, magicAt, checkedFrom, headerBytes = 8, 12, 16, 21, 61
	if len(data) < headerBytes || data[magicAt] != 2 {
		return batch, false
	}
	end := countedFrom + int(binary.BigEndian.Uint32(data[lengthAt:]))
	if end < headerBytes || end > len(data) || batch.ReadFrom(data[:end]) != nil {
		return batch, false
	}
	return batch, uint32(batch.CRC) == crc32.Checksum(data[checkedFrom:end], castagnoli)
}

// tells reports whether text has a planted key or value, in any way that Go prints bytes.
func tells(text []byte) bool {
	for _, planted := range []string{secretKeys, secretValues, "bystander"} {
		start := []byte(planted[:9]) // whole groups of base64
		for _, form := range []string{string(start), hex.EncodeToString(start), base64.StdEncoding.EncodeToString(start), strings.Trim(fmt.Sprintf("%d", start), "[]")} {
			if bytes.Contains(text, []byte(form)) {
				return true
			}
		}
	}
	return false
}
