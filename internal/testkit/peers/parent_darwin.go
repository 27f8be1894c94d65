package peers

import "syscall"

// dieWithParent has nothing to ask of macOS.
func dieWithParent() *syscall.SysProcAttr { return nil }
