package objectstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	maxDeleteBatch = 1000 // S3's limit
	// maxDeleteRounds leaves room for a write that lands while its key is deleted.
	maxDeleteRounds = 3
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
		if first = cmp.Or(first, err); endsDelete(err) {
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
			if err == nil {
				b.deletedPlainly.Store(true)
			}
			return explainRefusal(err, "s3:DeleteObject")
		}
	}
	byDir := map[string][]string{}
	for _, name := range names {
		byDir[path.Dir(name)] = append(byDir[path.Dir(name)], name)
	}
	var first error
	for _, dir := range slices.Sorted(maps.Keys(byDir)) {
		err := b.deleteVersions(ctx, byDir[dir])
		if endsDelete(err) {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}

// endsDelete lets a Delete go on past a key that is refused, which must not
// shield the others. A store that is down need not be asked again.
func endsDelete(err error) bool {
	_, oneKey := errors.AsType[*keyError](err)
	return err != nil && !oneKey
}

// deleteVersions succeeds only once a listing shows nothing of names, which are
// sorted and share a directory. A store's word that it has deleted is not enough.
func (b *s3Bucket) deleteVersions(ctx context.Context, names []string) error {
	for round := 0; ; round++ {
		older, latest, err := b.findVersions(ctx, names)
		if err != nil || len(older)+len(latest) == 0 {
			return err
		}
		if round == maxDeleteRounds {
			stays := slices.Concat(older, latest)[0]
			return &keyError{*stays.Key, &s3Error{code: "version " + *stays.VersionId, message: "the store says that it is deleted, and still lists it"}}
		}
		// The latest version goes last. Otherwise a failure would bring an older one back.
		left, err := b.deleteObjects(ctx, older)
		latest = slices.DeleteFunc(latest, func(id types.ObjectIdentifier) bool { return left[*id.Key] })
		_, latestErr := b.deleteObjects(ctx, latest)
		if err := cmp.Or(err, latestErr); err != nil {
			return explainRefusal(err, "s3:DeleteObjectVersion")
		}
	}
}

// explainRefusal adds the cause to a store's answer, which seldom names it.
func explainRefusal(err error, permission string) error {
	answer, ok := errors.AsType[*s3Error](err)
	switch {
	case ok && answer.locked():
		return fmt.Errorf("%w; Object Lock keeps it until its retention or legal hold ends", err)
	case errors.Is(err, ErrDenied):
		return fmt.Errorf("%w; allow %s", err, permission)
	default:
		return err
	}
}

// findVersions makes one listing, from the first of names to the last.
func (b *s3Bucket) findVersions(ctx context.Context, names []string) (older, latest []types.ObjectIdentifier, _ error) {
	first, last := names[0], names[len(names)-1]
	for v, err := range b.listVersions(ctx, commonPrefix(first, last), aws.String("/")) {
		if err != nil {
			return nil, nil, err
		}
		if v.Key > last {
			break
		}
		if _, wanted := slices.BinarySearch(names, v.Key); !wanted {
			continue
		}
		if id := (types.ObjectIdentifier{Key: &v.Key, VersionId: &v.ID}); v.Current {
			latest = append(latest, id)
		} else {
			older = append(older, id)
		}
	}
	return older, latest, nil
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
	answer error
}

var errUnconfirmed = errors.New("the store's answer does not say whether it is deleted")

func (e *keyError) Error() string { return e.name + ": " + e.answer.Error() }
func (e *keyError) Unwrap() error { return e.answer }

// deleteObjects asks again for keys that failed in passing, and for those that the
// answer leaves out: without Quiet, a store names each one, even if it did not
// exist. It returns the names that may be left, and the first error.
func (b *s3Bucket) deleteObjects(ctx context.Context, ids []types.ObjectIdentifier) (left map[string]bool, first error) {
	left = map[string]bool{}
	for len(ids) > 0 {
		pending, began := ids[:min(len(ids), maxDeleteBatch>>b.deleteHalvings.Load())], time.Now()
		ids = ids[len(pending):]
		err := b.work(ctx, func(ctx context.Context, _ *watchdog) error {
			in := &s3.DeleteObjectsInput{Bucket: &b.name, Delete: &types.Delete{Objects: pending}}
			out, err := b.client.DeleteObjects(ctx, in, s3.WithAPIOptions(useContentMD5, hideWriteTo))
			if err != nil {
				return err
			}
			if len(out.Deleted)+len(out.Errors) == 0 {
				return errNotS3
			}
			settled := map[string]bool{}
			for _, d := range out.Deleted {
				if settled[aws.ToString(d.Key)] = true; aws.ToBool(d.DeleteMarker) {
					b.versioned.Store(true)
				}
			}
			again := map[string]error{}
			for _, e := range out.Errors {
				name, answer := aws.ToString(e.Key), &s3Error{code: aws.ToString(e.Code), message: aws.ToString(e.Message)}
				switch settled[name] = true; {
				case answer.code == "NoSuchKey", answer.code == "NoSuchVersion":
				case answer.passing():
					again[name] = answer
				default:
					left[name], first = true, cmp.Or(first, error(&keyError{name, answer}))
				}
			}
			pending = slices.DeleteFunc(slices.Clone(pending), func(id types.ObjectIdentifier) bool { return settled[*id.Key] && again[*id.Key] == nil })
			if len(pending) == 0 {
				return nil
			}
			name := *pending[0].Key
			return &keyError{name, cmp.Or(again[name], errUnconfirmed)}
		})
		for _, id := range pending {
			left[*id.Key] = true
		}
		b.paceDeletes(err, time.Since(began))
		first = cmp.Or(first, err)
	}
	return left, first
}

// paceDeletes makes requests smaller for a store that is too slow to finish one before
// it is given up. The same request would otherwise be begun again for ever.
func (b *s3Bucket) paceDeletes(err error, took time.Duration) {
	const step, most = 3, 6
	if n := b.deleteHalvings.Load(); errors.Is(err, errStalled) {
		b.deleteHalvings.Store(min(n+step, most))
	} else if err == nil && n > 0 && took < b.patience.workStall/8 {
		b.deleteHalvings.Store(n - 1)
	}
}

// useContentMD5 replaces the SDK's checksum on DeleteObjects with the one that
// every store takes, and that older ones demand.
func useContentMD5(stack *middleware.Stack) error {
	if _, err := stack.Initialize.Remove("AWSChecksum:SetupInputContext"); err != nil {
		return err
	}
	return smithyhttp.AddContentChecksumMiddleware(stack)
}

// hideWriteTo leaves a request's body nothing but Read and Seek. net/http copies from a
// body once more after its last byte. The SDK's WriteTo fails that if the answer has begun
// by then, and the connection is closed under the answer.
func hideWriteTo(stack *middleware.Stack) error {
	hide := func(ctx context.Context, in middleware.BuildInput, next middleware.BuildHandler) (_ middleware.BuildOutput, _ middleware.Metadata, err error) {
		r := in.Request.(*smithyhttp.Request)
		if body, ok := r.GetStream().(io.ReadSeeker); ok {
			if in.Request, err = r.SetStream(struct{ io.ReadSeeker }{body}); err != nil {
				return middleware.BuildOutput{}, middleware.Metadata{}, err
			}
		}
		return next.HandleBuild(ctx, in)
	}
	return stack.Build.Add(middleware.BuildMiddlewareFunc("HideWriteTo", hide), middleware.Before)
}
