package vfs

import "sync"

// SharedSyncs lets callers share the syncs of a directory. Opening thousands of
// partitions at once would otherwise sync the same few parents for each.
// The zero value is ready for use.
type SharedSyncs struct {
	mu   sync.Mutex
	dirs map[string]*syncRounds // those with a sync under way
}

type syncRounds struct{ running, next *syncRound }

type syncRound struct {
	done chan struct{}
	err  error
}

// Do returns the result of a sync that began after the call did. One that was
// under way already may have missed what the caller relies on.
func (s *SharedSyncs) Do(dir string, sync func(string) error) error {
	s.mu.Lock()
	rounds := s.dirs[dir]
	if rounds == nil {
		if s.dirs == nil {
			s.dirs = map[string]*syncRounds{}
		}
		rounds = new(syncRounds)
		s.dirs[dir] = rounds
	}
	if round := rounds.next; round != nil {
		s.mu.Unlock()
		<-round.done
		return round.err
	}
	round, before := &syncRound{done: make(chan struct{})}, rounds.running
	if before != nil {
		rounds.next = round
		s.mu.Unlock()
		<-before.done
		s.mu.Lock()
	}
	rounds.running, rounds.next = round, nil
	s.mu.Unlock()

	round.err = sync(dir)
	s.mu.Lock()
	if rounds.next == nil {
		delete(s.dirs, dir)
	}
	s.mu.Unlock()
	close(round.done)
	return round.err
}
