package main

import (
	"bytes"
	"context"
	"crypto/tls"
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

// adminPatience is longer than the broker's own with the bucket, so that it can name the cause.
const adminPatience = time.Minute

// adminFlags are those of every command that calls the admin API.
type adminFlags struct {
	address string
	asJSON  bool
	options accessFlags
	access  *access // from the first call on
}

func (f *adminFlags) register(cmd *cobra.Command, p *process) {
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print JSON")
	f.registerPort(cmd, p)
}

// registerPort adds only the flags that reach the admin port.
func (f *adminFlags) registerPort(cmd *cobra.Command, p *process) {
	cmd.Flags().StringVar(&f.address, "admin", defaultAdmin, "the `HOST:PORT` of the broker's admin API; https:// before it implies --tls")
	f.options.register(cmd, p)
}

// An adminCall is one request to the admin API.
type adminCall struct {
	method, path string
	body         []byte
	// patience is how long the answer may take to begin, or 0 for any time.
	patience time.Duration
	// anonymous leaves out the user and the password.
	anonymous bool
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
	if f.access == nil {
		if err := f.connect(ctx); err != nil {
			return nil, err
		}
	}
	resp, err := f.send(ctx, c)
	if err != nil {
		return nil, f.noAnswer(ctx, err)
	}
	if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusAccepted {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	var refused adminapi.Error
	if json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&refused) != nil || refused.Error == "" {
		if err := f.checkPlaintext(ctx, resp); err != nil {
			return nil, err
		}
		refused.Error = fmt.Sprintf("%s answered %q, and not as Firn's admin API does; check --admin", f.address, resp.Status)
	} else if resp.StatusCode == http.StatusUnauthorized {
		refused.Error = f.notLoggedIn(resp, refused.Error)
	}
	return nil, &adminError{status: resp.StatusCode, message: refused.Error}
}

func (f *adminFlags) send(ctx context.Context, c adminCall) (*http.Response, error) {
	scheme := "http://"
	if f.access.tls != nil {
		scheme = "https://"
	}
	req, err := http.NewRequestWithContext(ctx, c.method, scheme+f.hostPort()+c.path, bytes.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	if c.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if f.access.user != "" && !c.anonymous {
		req.SetBasicAuth(f.access.user, f.access.password)
	}
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSClientConfig: f.access.tls,
		TLSHandshakeTimeout: connectTimeout, ResponseHeaderTimeout: c.patience, DisableKeepAlives: true,
	}
	return transport.RoundTrip(req)
}

func (f *adminFlags) hostPort() string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(f.address, "http://"), "https://"), "/")
}

// noAnswer explains a call that got none. A fault of TLS is no adminError, since waiting does not cure it.
func (f *adminFlags) noAnswer(ctx context.Context, err error) error {
	if err := untrusted(f.hostPort(), err); err != nil {
		return err
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return lacksTLS(f.hostPort())
	}
	if f.access.tls == nil && !unanswered(err) && speaksTLS(ctx, f.hostPort()) {
		return needsTLS(f.hostPort())
	}
	advice := "check that the broker runs, and that --admin is its admin port, not its Kafka port"
	if failedToDial(err) {
		advice = "start a broker with 'firn serve', or check --admin"
	}
	return &adminError{
		message: fmt.Sprintf("no admin API answers at %s (%s); %s", f.address, cause(err), advice),
		unsure:  !failedToDial(err),
	}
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
