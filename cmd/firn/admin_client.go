package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/firnlog/firn/internal/adminapi"
)

// maxErrorBytes bounds the body of a refusal.
const maxErrorBytes = 64 << 10

// adminFlags are those of every command that calls the admin API.
type adminFlags struct {
	address string
	asJSON  bool
}

func (f *adminFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.address, "admin", defaultAdmin, "the `HOST:PORT` of the broker's admin API")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print JSON")
}

// An adminCall is one request to the admin API.
type adminCall struct {
	method, path string
	body         []byte
	// patience is how long the answer may take to begin, or 0 for any time.
	patience time.Duration
}

// An adminError is a call that was made and failed.
type adminError struct {
	status  int // 0 if no whole answer came
	message string
	// unsure says that the broker may have acted all the same.
	unsure bool
}

func (e *adminError) Error() string { return e.message }

// passing reports whether a broker that is restarting would fail so.
func (e *adminError) passing() bool {
	return e.status == 0 || e.status >= http.StatusInternalServerError
}

// open returns the body of a successful answer, for the caller to close.
func (f *adminFlags) open(ctx context.Context, c adminCall) (io.ReadCloser, error) {
	address := strings.TrimSuffix(strings.TrimPrefix(f.address, "http://"), "/")
	req, err := http.NewRequestWithContext(ctx, c.method, "http://"+address+c.path, bytes.NewReader(c.body))
	if _, _, portErr := net.SplitHostPort(address); err != nil || portErr != nil {
		return nil, fmt.Errorf("--admin is %q; want HOST:PORT, such as %s", f.address, defaultAdmin)
	}
	if c.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, ResponseHeaderTimeout: c.patience, DisableKeepAlives: true}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, &adminError{
			message: fmt.Sprintf("no admin API answers at %s (%s); start a broker with 'firn serve', or check --admin", f.address, cause(err)),
			unsure:  !failedToDial(err),
		}
	}
	if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusAccepted {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	var refused adminapi.Error
	if json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&refused) != nil || refused.Error == "" {
		refused.Error = fmt.Sprintf("%s answered %q, and not as Firn's admin API does; check --admin", f.address, resp.Status)
	}
	return nil, &adminError{status: resp.StatusCode, message: refused.Error}
}

func failedToDial(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// call decodes a successful answer into v.
func (f *adminFlags) call(ctx context.Context, c adminCall, v any) error {
	body, err := f.open(ctx, c)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if err := json.NewDecoder(body).Decode(v); err != nil {
		return f.brokeOff(err)
	}
	return nil
}

func (f *adminFlags) brokeOff(err error) error {
	return &adminError{message: fmt.Sprintf("the answer from %s broke off (%s); check the broker's log, and run this again", f.address, cause(err)), unsure: true}
}
