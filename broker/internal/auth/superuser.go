package auth

import (
	"bytes"
	"sync"

	"github.com/firnlog/firn/internal/catalog"
)

// A superuser has no stored salt. It takes the salt and the iterations of its name's
// decoy, so that a challenge does not tell it from a user who does not exist.
type superuser struct {
	password string

	mu      sync.Mutex
	derived map[int8]catalog.Credential // the last for each mechanism
}

// credential hashes the password again only if the decoy has changed, as it may with
// the catalog. If that fails, it returns the last credential with the error.
func (s *superuser) credential(h scramHash, decoy catalog.Credential) (catalog.Credential, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.derived[h.number]
	if last.Iterations == decoy.Iterations && bytes.Equal(last.Salt, decoy.Salt) {
		return last, nil
	}
	c, err := h.derive(decoy.User, s.password, decoy.Salt, decoy.Iterations)
	if err != nil {
		return last, err
	}
	s.derived[h.number] = c
	return c, nil
}
