package vfs_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/vfs"
)

// largeFile is more than a socket's buffers hold.
func largeFile(d disk) (vfs.File, []byte) {
	data := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return d.file("large", string(data)), data
}

func connect(d disk) (client net.Conn, server *net.TCPConn) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	d.check(err)
	defer l.Close()
	client, err = net.Dial("tcp", l.Addr().String())
	d.check(err)
	d.Cleanup(func() { client.Close() })
	server, err = l.AcceptTCP()
	d.check(err)
	d.Cleanup(func() { server.Close() })
	return client, server
}

// noCopy is a socket that takes no bytes from user space.
type noCopy struct{ *net.TCPConn }

func (noCopy) Write([]byte) (int, error)         { return 0, errors.New("the bytes were copied") }
func (noCopy) ReadFrom(io.Reader) (int64, error) { return 0, errors.New("the bytes were copied") }

func TestARangeGoesToASocketWithoutACopy(t *testing.T) {
	d := disk{t, vfs.OS, t.TempDir()}
	f, data := largeFile(d)
	client, server := connect(d)
	sent := make(chan error, 1)
	go func() {
		_, err := f.SendTo(noCopy{server}, 7, int64(len(data))-10)
		sent <- errors.Join(err, server.Close())
	}()
	got, err := io.ReadAll(client)
	d.check(errors.Join(err, <-sent))
	if !bytes.Equal(got, data[7:len(data)-3]) {
		t.Fatalf("received %d bytes that are not the range", len(got))
	}
}

func TestSendingStopsAtTheFilesEndAndAtTheDeadline(t *testing.T) {
	onBoth(t, func(d disk) {
		f, data := largeFile(d)
		_, server := connect(d)
		d.fails(errOf(f.SendTo(server, int64(len(data))-5, 6)), io.ErrUnexpectedEOF)

		d.check(server.SetWriteBuffer(4096))
		d.check(server.SetWriteDeadline(time.Now().Add(20 * time.Millisecond)))
		d.fails(errOf(f.SendTo(server, 0, int64(len(data)))), os.ErrDeadlineExceeded)
	})
}
