// Package credential reads passwords, keys and certificates in the forms that
// people keep them in, for the broker and its commands alike. No error quotes a
// secret, or the path of a password file, which may be a misplaced password.
package credential

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// maxFileBytes holds the largest bundle of certificate authorities.
const maxFileBytes = 4 << 20

// ReadFile returns a small file, less its byte order mark. Its errors leave the
// path to the caller.
func ReadFile(path string) ([]byte, error) {
	data, err := readStart(path)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("the file cannot be read: %w", err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("the file has more than %d MiB", maxFileBytes>>20)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

func readStart(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileBytes+1))
}

// ReadPassword returns the one line of a file, less the space around it.
func ReadPassword(path string) (string, error) {
	data, err := ReadFile(path)
	switch password := strings.TrimSpace(string(data)); {
	case err != nil:
		return "", err
	case password == "":
		return "", errors.New("the file is empty")
	case strings.ContainsAny(password, "\r\n\x00"):
		return "", errors.New("the file must have one line of UTF-8, with the password and nothing else")
	default:
		return password, nil
	}
}
