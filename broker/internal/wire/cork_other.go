//go:build !linux

package wire

import "net"

// setCork does nothing: clearing TCP_NOPUSH, the nearest thing to Linux's cork,
// does not promise to send what was held back.
func setCork(net.Conn, bool) {}
