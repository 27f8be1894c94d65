package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/erasure"
)

const (
	// maxBodyBytes holds the largest request in base64, with room for indentation.
	maxBodyBytes = 2 * erasure.MaxBytes
	// bodyTime is how long a client may take to send that.
	bodyTime = time.Minute
)

var errTooLarge = fmt.Errorf("the request has more than %d bytes; split it", maxBodyBytes)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", erasure.ErrInvalid, fmt.Sprintf(format, args...))
}

// readRequest ignores nothing that a client sent, since it might be a key that
// would then stay, or a wish for a dry run.
func (b *Backend) readRequest(w http.ResponseWriter, r *http.Request) (erasure.Request, error) {
	if r.URL.RawQuery != "" {
		return erasure.Request{}, invalid("it takes no query; keys go in the body, and a dry run goes to %s", adminapi.DryRunPath)
	}
	body, err := readBody(w, r)
	if err != nil {
		return erasure.Request{}, err
	}
	request, err := decodeRequest(body)
	if err != nil {
		return erasure.Request{}, err
	}
	request.By = callerOf(r).Principal
	for _, topic := range request.Topics {
		// A dry run needs as much, since it tells whether a key is there.
		if err := callerOf(r).check(auth.Delete, auth.Topic(topic)); err != nil {
			return erasure.Request{}, err
		}
		if b.internal(topic) {
			return erasure.Request{}, invalid("%s is an internal topic, which holds the broker's own state", topic)
		}
	}
	return request, nil
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTime))
	defer context.AfterFunc(r.Context(), func() { _ = control.SetReadDeadline(time.Now()) })()

	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, errTooLarge
	} else if err != nil {
		return nil, fmt.Errorf("read the request: %w", err)
	}
	return body, control.SetReadDeadline(time.Time{})
}

// decodeRequest is stricter than json.Unmarshal, which keeps only the last of two
// fields of one name, and whose errors quote their input.
func decodeRequest(body []byte) (r erasure.Request, err error) {
	d := json.NewDecoder(bytes.NewReader(body))
	if start, _ := d.Token(); start != json.Delim('{') || !json.Valid(body) {
		return r, invalid("the body is not one JSON object")
	}
	unread := map[json.Token]any{"topics": &r.Topics, "keys": &r.Keys, "prefixes": &r.Prefixes}
	for d.More() {
		name, _ := d.Token() // the body is valid
		field := unread[name]
		if field == nil {
			return r, invalid(`the body may have "topics", "keys" and "prefixes", once each, and nothing else`)
		}
		if delete(unread, name); d.Decode(field) != nil {
			return r, invalid("%q is not right: topics are a list of names, and keys and prefixes are lists of base64 strings", name)
		}
	}
	return r, nil
}
