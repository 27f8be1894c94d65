package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestCompactReportsEachPartition(t *testing.T) {
	s := withBroker(t, nil)
	s.run("topic create t -p 2 -c cleanup.policy=compact")
	s.pipe("123:a\n111:b\n123:c\n007:d\n", "produce t -K : -p 1").succeeds()
	j := s.pipe("", "compact t --json")
	var report compactReport
	if err := json.Unmarshal([]byte(j.succeeds()), &report); err != nil {
		t.Fatal(err)
	}
	if len(report.Partitions) != 2 || report.Partitions[1].CleanOffset != 4 || !strings.Contains(j.stderr.String(), "t-1: ") {
		t.Errorf("stdout %s, stderr %s", j.stdout, j.stderr)
	}
	s.prints("consume t --offsets", "1\t1\tb\n1\t2\tc\n1\t3\td\n")
	s.shows("compact t", "RECORDS REMOVED", "0 0 0 B 0 B 0 0 0 1 0 ")
	s.fails("compact u", `no topic "u"`)
}

func TestCompactFailsUnlessEveryPartitionFinishes(t *testing.T) {
	const done = `{"partition":0,"result":{"records_removed":7}}` + "\n"
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{http.StatusOK, done, "broke off"},
		{http.StatusOK, done + `{"partition":1,"error":"access denied"}{"finished":true}`, "partition 1 of topic \"t\": access denied"},
		{http.StatusServiceUnavailable, `{"error":"the broker is starting"}`, "the broker is starting"},
		{http.StatusNotFound, "<html>", "check --admin"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		newShell(t).pipe("", "compact t --admin "+server.URL).fails(c.want)
		server.Close()
	}
}
