package objectstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// s3Bucket is the objects under one prefix of an S3 bucket.
type s3Bucket struct {
	client   *s3.Client
	name     string
	prefix   string // empty, or ends in a slash
	log      *slog.Logger
	patience patience

	// What the store's answers have shown so far.
	versioned atomic.Bool
	wantsMD5  atomic.Bool
}

func (b *s3Bucket) String() string { return strings.TrimSuffix("s3://"+b.name+"/"+b.prefix, "/") }

func (b *s3Bucket) Get(ctx context.Context, key string) (data []byte, etag ETag, err error) {
	err = b.read(ctx, key, nil, func(out *s3.GetObjectOutput, body io.Reader) (err error) {
		etag = ETag(aws.ToString(out.ETag))
		data, err = readWhole(body, out.ContentLength)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return data, etag, nil
}

func (b *s3Bucket) ReadAt(ctx context.Context, key string, p []byte, off int64) error {
	last := off + int64(len(p)) - 1
	return b.read(ctx, key, aws.String(fmt.Sprintf("bytes=%d-%d", off, last)), func(out *s3.GetObjectOutput, body io.Reader) error {
		var from, to int64
		_, err := fmt.Sscanf(aws.ToString(out.ContentRange), "bytes %d-%d/", &from, &to)
		switch {
		case err != nil && out.ContentLength != nil && *out.ContentLength <= last:
			return final{ErrRange} // as for an empty object, which some stores send whole
		case err != nil || from != off || to > last:
			return final{errors.New("the store did not send the range that was asked for")}
		case to < last:
			return final{ErrRange}
		}
		return readBody(body, p)
	})
}

// read starts over after a failure, so that the bytes come from one version.
func (b *s3Bucket) read(ctx context.Context, key string, byteRange *string, consume func(*s3.GetObjectOutput, io.Reader) error) error {
	return b.retry(ctx, b.patience.attempts, b.patience.readStall, func(ctx context.Context, dog *watchdog) error {
		out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: aws.String(b.prefix + key), Range: byteRange})
		if err != nil {
			return err
		}
		defer out.Body.Close()
		if aws.ToString(out.ETag) == "" {
			return errNotS3
		}
		return consume(out, dog.reader(out.Body))
	})
}

func readWhole(body io.Reader, length *int64) ([]byte, error) {
	if length == nil { // a proxy has chunked the body
		data, err := io.ReadAll(io.LimitReader(body, MaxGetBytes+1))
		if err := checkGetSize(int64(len(data))); err != nil {
			return nil, final{err}
		}
		return data, err
	}
	if err := checkGetSize(*length); err != nil {
		return nil, final{err}
	}
	data := make([]byte, *length)
	return data, readBody(body, data)
}

func readBody(body io.Reader, p []byte) error {
	if n, err := io.ReadFull(body, p); err != nil {
		// Not wrapped: an io.EOF could pass for the end of the object.
		return fmt.Errorf("the answer was cut after %d of %d bytes: %s", n, len(p), err.Error())
	}
	return nil
}

func (b *s3Bucket) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		in := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: aws.String(b.prefix + prefix)}
		for {
			var page *s3.ListObjectsV2Output
			err := b.work(ctx, func(ctx context.Context, _ *watchdog) (err error) {
				page, err = b.listOnce(ctx, in)
				return err
			})
			if err != nil {
				yield(Object{}, err)
				return
			}
			for _, o := range page.Contents {
				// What is not a key, such as a console's marker for a folder, is not ours.
				key, ok := strings.CutPrefix(aws.ToString(o.Key), b.prefix)
				if ok && checkKey(key) == nil && !yield(Object{Key: key, Size: aws.ToInt64(o.Size)}, nil) {
					return
				}
			}
			if !aws.ToBool(page.IsTruncated) {
				return
			}
			in.ContinuationToken = page.NextContinuationToken
		}
	}
}

// listOnce refuses what the SDK would read as an empty or a last page: a 200
// that is no listing, or one with no way to go on.
func (b *s3Bucket) listOnce(ctx context.Context, in *s3.ListObjectsV2Input) (*s3.ListObjectsV2Output, error) {
	page, err := b.client.ListObjectsV2(ctx, in)
	if err != nil {
		return nil, err
	}
	next := aws.ToString(page.NextContinuationToken)
	if page.Name == nil || aws.ToBool(page.IsTruncated) && (next == "" || next == aws.ToString(in.ContinuationToken)) {
		return nil, errNotS3
	}
	return page, nil
}
