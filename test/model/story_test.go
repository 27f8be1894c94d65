package model

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// lastEvents is how much of its story a failure prints.
const lastEvents = 40

// A story is what happened in one run, with the store's own log lines.
type story struct {
	began time.Time

	mu     sync.Mutex
	events []string
}

func (s *story) tell(format string, args ...any) {
	event := fmt.Sprintf("%10.4fs  ", time.Since(s.began).Seconds()) + fmt.Sprintf(format, args...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, event)
}

func (s *story) Write(line []byte) (int, error) {
	_, entry, _ := strings.Cut(strings.TrimSpace(string(line)), " ") // without its time
	s.tell("  %s", entry)
	return len(line), nil
}

func (s *story) logger() *slog.Logger { return slog.New(slog.NewTextHandler(s, nil)) }

func (s *story) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	events := s.events
	if !*wholeStory {
		events = events[max(len(events)-lastEvents, 0):]
	}
	return strings.Join(events, "\n")
}
