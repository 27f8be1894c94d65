package tools

import (
	"bufio"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// The tester writes each key five times on average, then compares the latest
// values that it wrote and read. It passes on a log that was never compacted,
// so the reduction that it prints is checked too.
func compactionTesterSeesAReduction(s *shell) {
	const records, leastReduction = 100_000, 75
	// Its sleep is in seconds, whatever its help says.
	cmd := s.command(fmt.Sprintf("LogCompactionTester --messages %d --duplicates 5 --percent-deletes 10 --compression-type lz4 --sleep 5", records))
	cmd.Env = append(cmd.Environ(), "JAVA_TOOL_OPTIONS=-Djava.io.tmpdir="+s.TempDir())
	stdout, err := cmd.StdoutPipe()
	s.must(err)
	cmd.Stderr = cmd.Stdout
	wait := s.start(cmd)

	var printed strings.Builder
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		fmt.Fprintln(&printed, lines.Text())
		if strings.HasPrefix(lines.Text(), "Sleeping for") {
			// It would read after a fixed time, however busy the machine is.
			s.must(cmd.Process.Signal(syscall.SIGSTOP))
			s.uploadAll("log-cleaner-test-")
			s.must(cmd.Process.Signal(syscall.SIGCONT))
		}
	}

	reduction := regexp.MustCompile(`\((\d+)[.,]\d+% reduction\)`).FindStringSubmatch(printed.String())
	if code := wait(); code != 0 || reduction == nil || !strings.Contains(printed.String(), "Data verification is completed") {
		s.Fatalf("LogCompactionTester exited %d:\n%s", code, &printed)
	}
	if percent, _ := strconv.Atoi(reduction[1]); percent < leastReduction {
		s.Fatalf("want a reduction of at least %d%%:\n%s", leastReduction, &printed)
	}
	s.Log(&printed)
}

func (s *shell) uploadAll(prefix string) {
	topics, err := s.admin.ListTopics(s.Context())
	s.must(err)
	for _, topic := range topics.Names() {
		if strings.HasPrefix(topic, prefix) {
			s.upload(topic)
		}
	}
}
