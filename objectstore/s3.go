package objectstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// s3Bucket is the objects under one prefix of an S3 bucket.
type s3Bucket struct {
	client     *s3.Client
	name       string
	prefix     string // empty, or ends in a slash
	log        *slog.Logger
	patience   patience
	encryption encryption

	// What the store's answers have shown so far.
	versioned      atomic.Bool
	deletedPlainly atomic.Bool  // a delete has left no marker
	deleteHalvings atomic.Int32 // of the largest request to delete
	wantsMD5       atomic.Bool
}

func (b *s3Bucket) String() string { return strings.TrimSuffix("s3://"+b.name+"/"+b.prefix, "/") }

func (b *s3Bucket) Get(ctx context.Context, key string) (data []byte, etag ETag, err error) {
	err = b.read(ctx, Version{Key: key}, nil, func(out *s3.GetObjectOutput, body watchedReader) (err error) {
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
	return b.ReadVersion(ctx, Version{Key: key}, p, off)
}

func (b *s3Bucket) ReadVersion(ctx context.Context, v Version, p []byte, off int64) error {
	err := b.readRange(ctx, v, off, int64(len(p)), func(body watchedReader) error { return readBody(body, p) })
	if v.ID != "" && errors.Is(err, ErrDenied) {
		return fmt.Errorf("%w; reading a version takes s3:GetObjectVersion", err)
	}
	return err
}

// Stream asks again for the rest if an answer breaks off, as a store may make it
// when the caller is slow. Only an answer with no whole part counts as a failure.
func (b *s3Bucket) Stream(ctx context.Context, key string, off int64, sizes []int64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var buffer []byte
		for at, left := off, sizes; len(left) > 0; {
			err := b.readRange(ctx, Version{Key: key}, at, sum(left), func(body watchedReader) error {
				buffer = slices.Grow(buffer, int(slices.Max(left)))
				for i, size := range left {
					if err := readBody(body, buffer[:size]); err != nil && i == 0 {
						return err
					} else if err != nil {
						break
					}
					body.dog.rest()
					if at, left = at+size, left[1:]; !yield(buffer[:size], nil) {
						left = nil
						break
					}
				}
				return nil
			})
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func (b *s3Bucket) readRange(ctx context.Context, v Version, off, size int64, consume func(watchedReader) error) error {
	last := off + size - 1
	return b.read(ctx, v, aws.String(fmt.Sprintf("bytes=%d-%d", off, last)), func(out *s3.GetObjectOutput, body watchedReader) error {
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
		return consume(body)
	})
}

// read starts over after a failure, so that the bytes come from one version.
func (b *s3Bucket) read(ctx context.Context, v Version, byteRange *string, consume func(*s3.GetObjectOutput, watchedReader) error) error {
	in := &s3.GetObjectInput{Bucket: &b.name, Key: aws.String(b.prefix + v.Key), Range: byteRange}
	if v.ID != "" {
		in.VersionId = &v.ID
	}
	return b.retry(ctx, b.patience.attempts, b.patience.readStall, func(ctx context.Context, dog *watchdog) error {
		out, err := b.client.GetObject(ctx, in)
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
		for v, err := range b.listCurrent(ctx, prefix) {
			// What is not a key, such as a console's marker for a folder, is not ours.
			if (err != nil || checkKey(v.Key) == nil) && !yield(Object{Key: v.Key, Size: v.Size}, err) {
				return
			}
		}
	}
}

func (b *s3Bucket) listCurrent(ctx context.Context, prefix string) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		in := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: aws.String(b.prefix + prefix)}
		for {
			var page *s3.ListObjectsV2Output
			err := b.work(ctx, func(ctx context.Context, _ *watchdog) (err error) {
				page, err = b.listOnce(ctx, in)
				return err
			})
			if err != nil {
				yield(Version{}, err)
				return
			}
			for _, o := range page.Contents {
				key, ok := strings.CutPrefix(aws.ToString(o.Key), b.prefix)
				if ok && !yield(Version{Key: key, Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified).UnixMilli(), Current: true}, nil) {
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
