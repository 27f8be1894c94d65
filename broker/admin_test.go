package broker

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/internal/vfs/memfs"
)

type page struct {
	status int
	body   string
}

// send returns once the headers have come. read waits for the body.
func send(t *testing.T, method, addr, path string, headers ...string) (read func() page) {
	t.Helper()
	req, err := http.NewRequestWithContext(patient(t), method, "http://"+addr+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, value := range pairs(headers) {
		req.Header.Set(name, value)
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req) //nolint:bodyclose // read closes it
	if err != nil {
		t.Fatal(err)
	}
	return func() page {
		t.Helper()
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err != nil {
			t.Fatal(err)
		}
		return page{resp.StatusCode, string(body)}
	}
}

func get(t *testing.T, addr, path string) page {
	t.Helper()
	return send(t, http.MethodGet, addr, path)()
}

func eventsIn(t *testing.T, p page) (events []adminapi.CompactEvent) {
	t.Helper()
	expectEqual(t, "status", p.status, http.StatusOK)
	for line := range strings.Lines(p.body) {
		var event adminapi.CompactEvent
		expectEqual(t, "error", json.Unmarshal([]byte(line), &event), nil)
		events = append(events, event)
	}
	return events
}

func TestABrokerIsHealthyThroughoutAndReadyOnlyWhileItServes(t *testing.T) {
	bucket, c := fakebucket.New(), testConfig(t)
	c.Admin, c.Bucket, c.bucket, c.fs = peers.FreeAddr(t), bucket.String(), bucket, memfs.New()
	statuses := func() []int {
		return []int{get(t, c.Admin, "/healthz").status, get(t, c.Admin, "/metrics").status, get(t, c.Admin, "/readyz").status}
	}
	// whileHeld runs step, and looks at the broker when that first writes to the bucket.
	whileHeld := func(what string, step func() error) {
		puts, done := holdBucket(t, bucket, fakebucket.Put), make(chan error)
		go func() { done <- step() }()
		<-puts.reached
		expectEqual(t, what, statuses(), []int{200, 200, 503})
		expectMention(t, send(t, http.MethodPost, c.Admin, adminapi.CompactPath("t"))().body, what)
		puts.open()
		expectEqual(t, "error", <-done, nil)
	}

	var b *Broker
	whileHeld("starting", func() (err error) { b, err = Start(t.Context(), c); return err })
	expectEqual(t, "serving", statuses(), []int{200, 200, 200})
	whileHeld("stopping", func() error { return b.Close(t.Context()) })
}

func TestMetricsCountRequestsAndAllStartWithFirn(t *testing.T) {
	c := testConfig(t)
	c.Version = "1.2.3"
	b := startWith(t, c)
	b.create("t", 1)
	b.produce("t", 0, batchOf("secret"))
	b.tryProduce(produceRequest("t", 0, []byte("secret")))
	b.readAll("t")

	body := get(t, b.AdminAddr(), "/metrics").body
	expectMention(t, body,
		`firn_kafka_requests_total{api="Produce"} 2`,
		`firn_kafka_errors_total{api="Produce",error="INVALID_RECORD"} 1`,
		`firn_kafka_request_duration_seconds_count{api="Produce"} 2`,
		`firn_kafka_received_bytes_total{api="Produce"}`,
		`firn_kafka_sent_bytes_total{api="Produce"}`,
		"firn_kafka_connections 1",
		`firn_build_info{version="1.2.3"} 1`,
		"firn_go_goroutines")
	for _, name := range regexp.MustCompile(`(?m)^\w+`).FindAllString(body, -1) {
		if !strings.HasPrefix(name, "firn_") {
			t.Errorf("metric %s", name)
		}
	}
	expectEqual(t, "holds a record", strings.Contains(body, "secret"), false)
}

func TestCompactStreamsAResultForEveryPartition(t *testing.T) {
	const partitions = 6
	b := start(t)
	b.create("t", partitions, "cleanup.policy=compact")
	for p := range int32(partitions) {
		b.produce("t", p, batchOf("a", "b", "a"))
	}

	events := eventsIn(t, send(t, http.MethodPost, b.AdminAddr(), adminapi.CompactPath("t"))())
	expectEqual(t, "last event", events[len(events)-1], adminapi.CompactEvent{Finished: true})
	clean, progress := map[int32]int64{}, 0
	for _, e := range events[:len(events)-1] {
		expectEqual(t, "error", e.Error, "")
		expectEqual(t, "follows its partition's result", clean[*e.Partition] != 0, false)
		if e.Result != nil {
			clean[*e.Partition] = e.Result.CleanOffset
		} else if e.Stage != "" {
			progress++
		}
	}
	expectEqual(t, "clean offsets", clean, map[int32]int64{0: 3, 1: 3, 2: 3, 3: 3, 4: 3, 5: 3})
	expectEqual(t, "has progress", progress > 0, true)
	expectEqual(t, "values", b.readAll("t"), []string{"b", "a"})
}

func TestCompactRefusesAnUnknownTopicAndAWebPage(t *testing.T) {
	b := start(t)
	b.create("t", 1, "cleanup.policy=compact")
	b.produce("t", 0, batchOf("a", "a"))
	expectEqual(t, "an unknown topic", send(t, http.MethodPost, b.AdminAddr(), adminapi.CompactPath("x/y"))(),
		page{http.StatusNotFound, `{"error":"there is no topic \"x/y\""}` + "\n"})
	expectEqual(t, "GET", get(t, b.AdminAddr(), adminapi.CompactPath("t")).status, http.StatusMethodNotAllowed)
	for _, header := range []string{"Sec-Fetch-Site=cross-site", "Origin=http://site.example"} {
		expectEqual(t, header, send(t, http.MethodPost, b.AdminAddr(), adminapi.CompactPath("t"), header)().status, http.StatusForbidden)
	}
	expectEqual(t, "values", b.readAll("t"), []string{"a", "a"})
}

func TestCloseEndsACompactRequestWithTheReason(t *testing.T) {
	b, _, bucket := startFaulty(t)
	b.create("t", 1, "cleanup.policy=compact")
	b.produce("t", 0, batchOf("a", "a"))
	puts := holdBucket(t, bucket, fakebucket.Put)
	read := send(t, http.MethodPost, b.AdminAddr(), adminapi.CompactPath("t"))
	<-puts.reached

	closed := make(chan error)
	go func() { closed <- b.Close(t.Context()) }()
	events := eventsIn(t, read())
	expectMention(t, events[len(events)-2].Error, "stopping")
	puts.open()
	expectEqual(t, "error", <-closed, nil)
}
