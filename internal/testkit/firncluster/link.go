package firncluster

import (
	"context"
	"net"
	"sync"
	"testing"
)

// A link is a TCP proxy that can fall silent, as a network that drops packets does.
type link struct {
	listener net.Listener
	target   string

	mu     sync.Mutex
	mended chan struct{} // closed unless the link is cut
}

func newLink(t testing.TB, target string) *link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &link{listener: listener, target: target, mended: make(chan struct{})}
	close(l.mended)
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { l.serve(t.Context(), conn) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return l
}

func (l *link) addr() string { return l.listener.Addr().String() }

func (l *link) cut() (mend func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	mended := make(chan struct{})
	l.mended = mended
	return func() { close(mended) }
}

func (l *link) serve(ctx context.Context, near net.Conn) {
	defer near.Close()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", l.target)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var copying sync.WaitGroup
	copying.Go(func() { l.copy(ctx, far, near); cancel() })
	copying.Go(func() { l.copy(ctx, near, far); cancel() })
	<-ctx.Done()
	_, _ = near.Close(), far.Close()
	copying.Wait()
}

// copy holds back the end of a stream as it does its bytes.
func (l *link) copy(ctx context.Context, to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		l.mu.Lock()
		mended := l.mended
		l.mu.Unlock()
		select {
		case <-mended:
		case <-ctx.Done():
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
