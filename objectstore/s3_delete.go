package objectstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	maxDeleteBatch = 1000 // S3's limit
	nullVersion    = "null"
)

// Delete learns from the store's answers whether the bucket keeps versions, so
// one that does not pays nothing for them. Probe has shown it before any data
// is deleted, and a change of mind in mid-run shows in the next answer.
func (b *s3Bucket) Delete(ctx context.Context, keys ...string) error {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = b.prefix + key
	}
	slices.Sort(names)

	var first error
	for batch := range slices.Chunk(slices.Compact(names), maxDeleteBatch) {
		err := b.deleteBatch(ctx, batch)
		first = cmp.Or(first, err)
		// One key that is refused must not shield the others, but a store
		// that is down need not be asked again.
		if _, ok := errors.AsType[*keyError](err); err != nil && !ok {
			break
		}
	}
	return first
}

func (b *s3Bucket) deleteBatch(ctx context.Context, names []string) error {
	if !b.versioned.Load() {
		ids := make([]types.ObjectIdentifier, len(names))
		for i := range names {
			ids[i].Key = &names[i]
		}
		if _, err := b.deleteObjects(ctx, ids); !b.versioned.Load() {
			return err
		}
	}
	byDir := map[string][]string{}
	for _, name := range names {
		byDir[path.Dir(name)] = append(byDir[path.Dir(name)], name)
	}
	var first error
	for _, dir := range slices.Sorted(maps.Keys(byDir)) {
		older, latest, err := b.listVersions(ctx, byDir[dir])
		if err != nil {
			return fmt.Errorf("list the versions to delete (s3:ListBucketVersions): %w", err)
		}
		// The latest version goes last. Otherwise a failure would bring an
		// older one back, or hide the rest from the listing that finds orphans.
		left, err := b.deleteObjects(ctx, older)
		latest = slices.DeleteFunc(latest, func(id types.ObjectIdentifier) bool { return left[*id.Key] })
		_, latestErr := b.deleteObjects(ctx, latest)
		first = cmp.Or(first, err, latestErr)
	}
	return first
}

// listVersions finds the versions and delete markers of names, which are
// sorted and share a directory, in one listing from the first to the last.
func (b *s3Bucket) listVersions(ctx context.Context, names []string) (older, latest []types.ObjectIdentifier, err error) {
	first, last := names[0], names[len(names)-1]
	in := &s3.ListObjectVersionsInput{Bucket: &b.name, Prefix: aws.String(commonPrefix(first, last)), Delimiter: aws.String("/")}
	add := func(name, version *string, isLatest *bool) {
		if _, wanted := slices.BinarySearch(names, aws.ToString(name)); !wanted {
			return
		}
		id := types.ObjectIdentifier{Key: name, VersionId: aws.String(cmp.Or(aws.ToString(version), nullVersion))}
		if aws.ToBool(isLatest) {
			latest = append(latest, id)
		} else {
			older = append(older, id)
		}
	}
	for {
		var page *s3.ListObjectVersionsOutput
		err := b.work(ctx, func(ctx context.Context, _ *watchdog) (err error) {
			page, err = b.client.ListObjectVersions(ctx, in)
			if err == nil && (page.Name == nil || aws.ToBool(page.IsTruncated) && aws.ToString(page.NextKeyMarker) == "") {
				return errNotS3
			}
			return err
		})
		if err != nil {
			return nil, nil, err
		}
		var reached string
		for _, v := range page.Versions {
			add(v.Key, v.VersionId, v.IsLatest)
			reached = aws.ToString(v.Key)
		}
		for _, m := range page.DeleteMarkers {
			add(m.Key, m.VersionId, m.IsLatest)
		}
		if !aws.ToBool(page.IsTruncated) || reached > last {
			return older, latest, nil
		}
		in.KeyMarker, in.VersionIdMarker = page.NextKeyMarker, page.NextVersionIdMarker
	}
}

func commonPrefix(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return strings.ToValidUTF8(a[:n], "")
}

// keyError is the failure of one key, reported inside a 200.
type keyError struct {
	name   string
	answer *s3Error
}

func (e *keyError) Error() string { return e.name + ": " + e.answer.Error() }
func (e *keyError) Unwrap() error { return e.answer }

// deleteObjects asks again for keys that failed in passing. It returns the
// names that may be left, and the first error.
func (b *s3Bucket) deleteObjects(ctx context.Context, ids []types.ObjectIdentifier) (left map[string]bool, first error) {
	left = map[string]bool{}
	for pending := range slices.Chunk(ids, maxDeleteBatch) {
		err := b.work(ctx, func(ctx context.Context, _ *watchdog) error {
			in := &s3.DeleteObjectsInput{Bucket: &b.name, Delete: &types.Delete{Objects: pending}}
			out, err := b.client.DeleteObjects(ctx, in, s3.WithAPIOptions(useContentMD5))
			if err != nil {
				return err
			}
			if len(out.Deleted)+len(out.Errors) == 0 {
				return errNotS3
			}
			if slices.ContainsFunc(out.Deleted, func(d types.DeletedObject) bool { return aws.ToBool(d.DeleteMarker) }) {
				b.versioned.Store(true)
			}
			again := map[string]bool{}
			for _, e := range out.Errors {
				failure := &keyError{aws.ToString(e.Key), &s3Error{code: aws.ToString(e.Code), message: aws.ToString(e.Message)}}
				switch {
				case failure.answer.code == "NoSuchKey", failure.answer.code == "NoSuchVersion":
				case failure.answer.passing():
					again[failure.name], err = true, failure
				default:
					left[failure.name], first = true, cmp.Or(first, error(failure))
				}
			}
			pending = slices.DeleteFunc(slices.Clone(pending), func(id types.ObjectIdentifier) bool { return !again[*id.Key] })
			return err
		})
		for _, id := range pending {
			left[*id.Key] = true
		}
		first = cmp.Or(first, err)
	}
	return left, first
}

// useContentMD5 replaces the SDK's checksum on DeleteObjects with the one that
// every store takes, and that older ones demand.
func useContentMD5(stack *middleware.Stack) error {
	if _, err := stack.Initialize.Remove("AWSChecksum:SetupInputContext"); err != nil {
		return err
	}
	return smithyhttp.AddContentChecksumMiddleware(stack)
}
