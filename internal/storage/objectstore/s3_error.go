package objectstore

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// maxMessageBytes bounds what a server can put in our logs. Amazon names the
// policy that denied a request last, after two ARNs.
const maxMessageBytes = 1000

var errNotS3 = errors.New("the answer is not one of S3's")

// s3Error is a failure that the store reported.
type s3Error struct {
	status        int // 0 for one key of a batch
	code, message string
	region        string // the bucket's, if the store named it
}

func (e *s3Error) Error() string {
	text := e.code
	if e.status != 0 {
		text = fmt.Sprintf("%d %s", e.status, e.code)
	}
	if e.message != "" && e.message != http.StatusText(e.status) {
		text += ": " + e.message
	}
	return oneLine(text)
}

// Is takes only S3's own word for a missing key: a bare 404 may come from a
// proxy, or mean that the bucket is missing.
func (e *s3Error) Is(target error) bool {
	switch target {
	case ErrNotFound:
		return e.status == http.StatusNotFound && (e.code == "NoSuchKey" || e.code == "NoSuchVersion")
	case ErrPrecondition:
		return e.status == http.StatusPreconditionFailed
	case ErrRange:
		return e.status == http.StatusRequestedRangeNotSatisfiable
	case ErrDenied:
		return e.status == http.StatusForbidden || e.status == http.StatusUnauthorized || e.code == "AccessDenied" || e.locked()
	default:
		return false
	}
}

// locked reports whether Object Lock is the cause, for which no code is agreed.
func (e *s3Error) locked() bool {
	return e.code == "ObjectLocked" || strings.Contains(e.message, "WORM") || strings.Contains(strings.ToLower(e.message), "protected by object lock")
}

// expired reports whether the keys that signed the request are too old.
func (e *s3Error) expired() bool { return e.code == "ExpiredToken" || e.code == "TokenRefreshRequired" }

// misdirected reports whether the request came to the wrong place or at the wrong time.
// The SDK dates the next one by the store's clock.
func (e *s3Error) misdirected() bool {
	return e.status == http.StatusTemporaryRedirect || e.code == "RequestTimeTooSkewed"
}

// connectionSpoilt reports MinIO's answer to a client that it believes has gone. Once a
// request's body has paused for 30 s, it says so to every later request on that connection.
func (e *s3Error) connectionSpoilt() bool {
	const statusClientClosed = 499
	return e.status == statusClientClosed
}

// passing reports whether the same request may well succeed in a moment.
func (e *s3Error) passing() bool {
	switch e.code {
	case "ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "IncompleteBody", "BadDigest",
		"XAmzContentChecksumMismatch", "InternalError", "ServiceUnavailable":
		return true
	}
	_, throttled := retry.DefaultThrottleErrorCodes[strings.TrimPrefix(e.code, "KMS.")]
	return throttled || e.misdirected() || e.connectionSpoilt() ||
		e.status == http.StatusRequestTimeout || e.status == http.StatusTooManyRequests ||
		e.status >= http.StatusInternalServerError && e.status != http.StatusNotImplemented
}

// simplify takes an error out of the SDK's many wrappers.
func simplify(err error) error {
	if e, ok := errors.AsType[credentialsError](err); ok {
		return e
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || reply.HTTPStatusCode() == 0 {
		return err
	}
	e := &s3Error{status: reply.HTTPStatusCode(), region: reply.Response.Header.Get("X-Amz-Bucket-Region")}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		e.code, e.message = api.ErrorCode(), api.ErrorMessage()
	} else if e.status >= http.StatusMultipleChoices {
		e.code = http.StatusText(e.status)
	} else {
		return fmt.Errorf("%w: %s", errNotS3, oneLine(reply.Err.Error()))
	}
	return e
}

func oneLine(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > maxMessageBytes {
		text = strings.ToValidUTF8(text[:maxMessageBytes], "") + "..."
	}
	return text
}
