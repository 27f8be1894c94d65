package vfs

import (
	"errors"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxSendBytes bounds one sendfile call, below every kernel's own limit.
const maxSendBytes = 1 << 30

type socket interface {
	net.Conn
	syscall.Conn
}

// A watchedSocket is told of each step of a transfer, which may take long.
type watchedSocket interface{ Sent(n int) }

// SendTo calls sendfile itself, because io.Copy does so only from the file's
// cursor, which concurrent readers cannot share.
func (f osFile) SendTo(w io.Writer, off, n int64) (int64, error) {
	if conn, ok := w.(socket); ok {
		sent, err := f.sendfile(conn, off, n)
		unsupported := errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL)
		if sent > 0 || !unsupported {
			return sent, err
		}
	}
	return CopyRange(w, f, off, n)
}

func (f osFile) sendfile(conn socket, off, n int64) (int64, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var result struct {
		sent int64
		err  error
	}
	watched, _ := conn.(watchedSocket)
	err = raw.Write(func(fd uintptr) (done bool) {
		for result.sent < n {
			// Linux advances pos and macOS does not; macOS may both send and fail.
			pos := off + result.sent
			sent, err := unix.Sendfile(int(fd), int(f.Fd()), &pos, int(min(n-result.sent, maxSendBytes)))
			result.sent += int64(max(sent, 0))
			if watched != nil && sent > 0 {
				watched.Sent(sent)
			}
			switch {
			case errors.Is(err, unix.EAGAIN):
				return result.sent == n
			case errors.Is(err, unix.EINTR):
			case err != nil:
				result.err = err
				return true
			case sent == 0:
				result.err = io.ErrUnexpectedEOF
				return true
			}
		}
		return true
	})
	if err != nil {
		return result.sent, err
	}
	return result.sent, f.wrap("sendfile", result.err)
}

// CopyRange is File.SendTo through a buffer.
func CopyRange(w io.Writer, r io.ReaderAt, off, n int64) (int64, error) {
	sent, err := io.CopyN(w, io.NewSectionReader(r, off, n), n)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return sent, err
}
