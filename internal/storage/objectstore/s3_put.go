package objectstore

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// Put sends a CRC-32 in a signed header for the store to check, which costs a
// small fraction of the SHA-256 that signing the payload would. A store that
// turns the header down gets Content-MD5, from then on.
func (b *s3Bucket) Put(ctx context.Context, key string, body *io.SectionReader, cond Condition) (ETag, error) {
	u := &upload{bucket: b, key: key, body: body, cond: cond}
	withMD5 := b.wantsMD5.Load()
	etag, err := u.send(ctx, withMD5)
	if !withMD5 && badRequest(err) {
		// Stores word this refusal in many ways, so try rather than parse.
		if etag, err = u.send(ctx, true); err == nil && !b.wantsMD5.Swap(true) {
			b.log.Info("the store rejects CRC-32 checksums, so uploads carry Content-MD5", "bucket", b.String())
		}
	}
	if u.inDoubt {
		Doubt(ctx)
	}
	answer, answered := errors.AsType[*s3Error](err)
	switch {
	case errors.Is(err, ErrNotFound): // S3's answer to If-Match on a missing key
		return "", ErrPrecondition
	case errors.Is(err, ErrDenied) && u.inDoubt:
		// Not wrapped: ErrDenied would promise that nothing was written.
		return "", fmt.Errorf("%s, after an attempt that may still land", err.Error())
	case answered && b.encryption.blamedBy(answer):
		return "", fmt.Errorf("%w; %s", err, b.encryption.advice())
	case answered && answer.status == http.StatusNotImplemented && cond != Condition{}:
		err = fmt.Errorf("%w; Firn needs a store that implements If-None-Match and If-Match on PUT", err)
	}
	if b.encryption.method != "" && (badRequest(err) || errors.Is(err, ErrDenied)) {
		err = fmt.Errorf("%w; it may be that %s", err, b.encryption.advice())
	}
	return etag, err
}

// upload is the state of one Put.
type upload struct {
	bucket  *s3Bucket
	key     string
	body    *io.SectionReader
	cond    Condition
	inDoubt bool // an attempt has ended without a definite answer
}

func (u *upload) send(ctx context.Context, withMD5 bool) (etag ETag, err error) {
	b := u.bucket
	in := s3.PutObjectInput{Bucket: &b.name, Key: aws.String(b.prefix + u.key), ContentLength: aws.Int64(u.body.Size())}
	if withMD5 {
		in.ContentMD5, err = u.digest(ctx, md5.New())
	} else {
		in.ChecksumAlgorithm = types.ChecksumAlgorithmCrc32
		in.ChecksumCRC32, err = u.digest(ctx, crc32.NewIEEE())
	}
	if err != nil {
		return "", err
	}
	b.encryption.request(&in)
	if u.cond.Absent {
		in.IfNoneMatch = aws.String("*")
	}
	if u.cond.Match != "" {
		in.IfMatch = aws.String(string(u.cond.Match))
	}

	retrying := false
	err = b.work(ctx, func(ctx context.Context, dog *watchdog) error {
		u.inDoubt, retrying = u.inDoubt || retrying, true
		// The SDK stops reading this before it returns, whatever the transport does.
		in.Body = dog.reader(io.NewSectionReader(u.body, 0, u.body.Size()))
		if u.cond == (Condition{}) { // those who set a condition settle their own doubts
			var done func()
			ctx, in.Body, done = linger(ctx, in.Body, u.body.Size())
			defer done()
		}
		out, err := b.client.PutObject(ctx, &in, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
		if err != nil {
			return err
		}
		if etag = ETag(aws.ToString(out.ETag)); etag == "" {
			return errNotS3
		}
		if version := aws.ToString(out.VersionId); version != "" && version != nullVersion {
			b.versioned.Store(true)
		}
		if err := b.encryption.confirm(out); err != nil {
			return final{err}
		}
		return nil
	})
	return etag, err
}

func (u *upload) digest(ctx context.Context, h hash.Hash) (*string, error) {
	err := copyBody(ctx, h, u.body)
	return aws.String(base64.StdEncoding.EncodeToString(h.Sum(nil))), err
}

// badRequest reports whether the store objects to the form of a request.
func badRequest(err error) bool {
	e, ok := errors.AsType[*s3Error](err)
	return ok && !e.passing() && !e.expired() && (e.status == http.StatusBadRequest || e.status == http.StatusNotImplemented)
}
