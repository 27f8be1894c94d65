package s3proxy

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// minPause keeps pacing from asking for sleeps too short to be accurate.
const minPause = 2 * time.Millisecond

// bufferBytes keeps the proxy's share of a benchmark's cores small.
const bufferBytes = 256 << 10

// statusClientClosed is what MinIO answers for good on a connection that has timed out.
const statusClientClosed = 499

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// exchange is one request on its way through the proxy.
type exchange struct {
	proxy *Proxy
	log   *Request // guarded by the proxy's lock
	speed Speed
	fault Fault
	w     http.ResponseWriter
	in    *http.Request
}

func (x *exchange) run() {
	f := x.fault
	ctx, body := x.in.Context(), x.meter(x.in.Body, &x.log.Uploaded)
	replaced := f.Status != 0 || f.Drop
	if f.Hold != nil || replaced {
		data, err := io.ReadAll(body)
		abortOn(err)
		ctx, body = x.proxy.open, bytes.NewReader(data)
	}
	if f.Hold != nil {
		select {
		case <-f.Hold:
		case <-ctx.Done():
			abortOn(ctx.Err())
		}
	}
	if x.in.Method == http.MethodPut {
		time.Sleep(x.speed.Put)
	} else {
		time.Sleep(x.speed.FirstByte)
	}

	if replaced && f.LandAfter > 0 {
		x.landLate(x.outgoing(ctx, body))
	}
	if !replaced || f.Land {
		reply, err := x.proxy.transport.RoundTrip(x.outgoing(ctx, body))
		abortOn(err)
		// Firn drops a connection that gets this answer, but cannot drop the proxy's.
		if reply.StatusCode == statusClientClosed {
			defer x.proxy.transport.CloseIdleConnections()
		}
		defer reply.Body.Close()
		if !replaced {
			x.answer(reply.StatusCode, reply.Header, reply.Body)
			return
		}
	}
	if f.Drop {
		panic(http.ErrAbortHandler)
	}
	header := http.Header{"Content-Type": {"application/xml"}, "Content-Length": {strconv.Itoa(len(f.Body))}}
	x.answer(f.Status, header, strings.NewReader(f.Body))
}

func (x *exchange) landLate(out *http.Request) {
	x.proxy.late.Go(func() {
		select {
		case <-time.After(x.fault.LandAfter):
			if reply, err := x.proxy.transport.RoundTrip(out); err == nil {
				_ = reply.Body.Close()
			}
		case <-x.proxy.open.Done():
		}
	})
}

func (x *exchange) outgoing(ctx context.Context, body io.Reader) *http.Request {
	out := x.in.Clone(ctx)
	out.RequestURI, out.URL.Scheme, out.URL.Host = "", x.proxy.target.Scheme, x.proxy.target.Host
	if out.ContentLength != 0 {
		out.Body = io.NopCloser(body)
		// The server may answer while the transport still reads the body.
		_ = http.NewResponseController(x.w).EnableFullDuplex()
	}
	return out
}

func (x *exchange) answer(status int, header http.Header, body io.Reader) {
	f := x.fault
	maps.Copy(x.w.Header(), header)
	if f.EditReply != nil {
		f.EditReply(x.w.Header())
	}
	x.proxy.mu.Lock()
	x.log.Status = status
	x.proxy.mu.Unlock()
	x.w.WriteHeader(status)

	if f.Cut || f.Stall {
		body = io.LimitReader(body, f.After)
	}
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	// Only Write is shown, since the ResponseWriter's ReadFrom has a small buffer of its own.
	_, err := io.CopyBuffer(struct{ io.Writer }{x.w}, x.meter(body, &x.log.Returned), buffer[:])
	abortOn(err)
	if f.Cut || f.Stall {
		abortOn(http.NewResponseController(x.w).Flush())
		if f.Stall {
			<-x.in.Context().Done()
		}
		panic(http.ErrAbortHandler)
	}
}

// abortOn closes the client's connection, as net/http has a handler do.
func abortOn(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

func (x *exchange) meter(r io.Reader, total *int64) io.Reader {
	return &meteredReader{r: r, x: x, total: total}
}

// meteredReader counts bytes, and holds them to the connection's bandwidth.
type meteredReader struct {
	r     io.Reader
	x     *exchange
	total *int64
	began time.Time
}

func (m *meteredReader) Read(p []byte) (int, error) {
	if m.began.IsZero() {
		m.began = time.Now()
	}
	n, err := m.r.Read(p)
	m.x.proxy.mu.Lock()
	*m.total += int64(n)
	total := *m.total
	m.x.proxy.mu.Unlock()
	if rate := m.x.speed.BytesPerSecond; rate > 0 {
		due := m.began.Add(time.Duration(float64(total) / float64(rate) * float64(time.Second)))
		if pause := time.Until(due); pause > minPause {
			time.Sleep(pause)
		}
	}
	return n, err
}
