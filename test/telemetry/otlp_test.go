package telemetry

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/firnlog/firn/internal/testkit/collector"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

var promptly = []string{"OTEL_BSP_SCHEDULE_DELAY=20", "OTEL_METRIC_EXPORT_INTERVAL=100"}

func exportingTo(url, protocol string, env ...string) []string {
	return slices.Concat(promptly, env, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + url, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol})
}

func attribute(attributes []*common.KeyValue, name string) string {
	for _, a := range attributes {
		if a.Key == name {
			return a.Value.GetStringValue()
		}
	}
	return ""
}

// awaitPath returns the spans at a path, once there are some.
func awaitPath(t *testing.T, c *collector.Collector, path string) (spans []*traces.Span) {
	t.Helper()
	firnproc.Eventually(t, func() error {
		paths := c.Paths()
		if spans = paths[path]; len(spans) == 0 {
			return fmt.Errorf("no span is at %q, only at:\n%s", path, strings.Join(slices.Sorted(maps.Keys(paths)), "\n"))
		}
		return nil
	})
	return spans
}

func TestACollectorGetsMetricsAndConnectedTraces(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			c := collector.Start(t)
			s := start(t, exportingTo(c.URLs[protocol], protocol, "OTEL_RESOURCE_ATTRIBUTES=deployment.environment.name=test")...)
			s.live(t)

			for _, path := range []string{
				"Produce > journal > bucket put > S3.PutObject",
				"Fetch > bucket read > S3.GetObject",
				"CreateTopics > commit > bucket put > S3.PutObject",
				"upload > bucket put > S3.PutObject",
				"upload > commit > bucket put > S3.PutObject",
				"compaction > plan > bucket read > S3.GetObject",
				"compaction > rewrite > commit > bucket put > S3.PutObject",
				"sweep > bucket delete > S3.DeleteObjects",
				"erasure > commit > bucket put > S3.PutObject",
				"erasure > erase > rewrite > bucket put > S3.PutObject",
				"erasure > scour > bucket list > S3.ListObjectVersions",
			} {
				awaitPath(t, c, path)
			}
			if !slices.ContainsFunc(awaitPath(t, c, "EndTxn"), func(s *traces.Span) bool { return attribute(s.Attributes, "messaging.client.id") == "caf\uFFFD" }) {
				t.Error("no EndTxn names its client")
			}
			if topic := attribute(awaitPath(t, c, "Produce")[0].Attributes, "messaging.destination.name"); topic != "users" {
				t.Errorf("the first produce was to %q", topic)
			}

			s.Stop()
			for path := range c.Paths() {
				if strings.HasPrefix(path, "?") {
					t.Errorf("the trace of %s has a hole", path)
				}
			}
			exported := c.Metrics()
			for name, want := range map[string]string{"service.name": "firn", "deployment.environment.name": "test"} {
				if got := attribute(exported.GetResource().GetAttributes(), name); got != want {
					t.Errorf("the resource's %s is %q, want %q", name, got, want)
				}
			}
			var commits int64
			for _, m := range exported.ScopeMetrics[0].Metrics {
				for _, point := range m.GetSum().GetDataPoints() {
					if m.Name == "firn.kafka.requests" && attribute(point.Attributes, "api") == "EndTxn" {
						commits += point.GetAsInt()
					}
				}
			}
			if commits != 1 {
				t.Errorf("the last export counts %d EndTxn requests, want 1", commits)
			}
			if all := fmt.Sprint(c.Spans(), exported); strings.Contains(all, secretKey) || strings.Contains(all, secretValue) {
				t.Error("a key or a value has reached the collector")
			}
		})
	}
}

func TestATraceShowsEachAttemptAtTheStore(t *testing.T) {
	t.Parallel()
	c := collector.Start(t)
	s := start(t, exportingTo(c.URLs["grpc"], "grpc")...)
	s.proxy.Intercept(s3proxy.First(2, http.MethodPut, s3proxy.Error(http.StatusServiceUnavailable, "SlowDown")))
	s.CreateTopic("orders", 1)
	if got := s.Metrics()[`firn_s3_requests_total{action="PutObject",status="503"}`]; got != 2 {
		t.Errorf("%v requests were counted as throttled, want 2", got)
	}
	s.Stop()

	var outcomes []string
	for _, span := range c.Paths()["CreateTopics > commit > bucket put > S3.PutObject"] {
		outcomes = append(outcomes, span.Status.GetMessage())
	}
	if want := []string{"503 Service Unavailable", "503 Service Unavailable", ""}; !slices.Equal(outcomes, want) {
		t.Errorf("the attempts ended with %q, want %q", outcomes, want)
	}
}

func TestTheStandardSamplerDecidesWhenItIsNamed(t *testing.T) {
	for sampler, want := range map[string]int{"always_on": 200, "always_off": 0} {
		t.Run(sampler, func(t *testing.T) {
			t.Parallel()
			c := collector.Start(t)
			s := start(t, exportingTo(c.URLs["grpc"], "grpc", "OTEL_TRACES_SAMPLER="+sampler)...)
			s.CreateTopic("orders", 1)
			produceOneByOne(t, s, 200)
			s.Stop()
			if got := len(c.Paths()["Produce"]); got != want {
				t.Errorf("%d requests were traced, want %d", got, want)
			}
		})
	}
}

func produceOneByOne(t *testing.T, s site, records int) {
	client := s.Client(kgo.ProducerLinger(0))
	for range records {
		must.Pass(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).FirstErr())
	}
}

// The exports never time out here, so work that waited for one would never end.
func TestASilentCollectorHoldsUpNoRequestAndNoStop(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			s := start(t, exportingTo(collector.Silent(t), protocol, "OTEL_TRACES_SAMPLER=always_on",
				"OTEL_BSP_MAX_QUEUE_SIZE=8", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=4",
				"OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000", "OTEL_METRIC_EXPORT_TIMEOUT=3600000")...)
			s.CreateTopic("orders", 1)
			produceOneByOne(t, s, 200)
			if got := s.Metrics()[`firn_kafka_requests_total{api="Produce"}`]; got != 200 {
				t.Errorf("the page counts %v requests, want 200", got)
			}
			s.Stop()
		})
	}
}

func TestADeadCollectorIsLoggedOnce(t *testing.T) {
	t.Parallel()
	s := start(t, exportingTo("http://"+firnproc.ReserveAddr(t), "http/protobuf", "OTEL_BSP_EXPORT_TIMEOUT=50", "OTEL_METRIC_EXPORT_TIMEOUT=50")...)
	s.CreateTopic("orders", 1)
	firnproc.Eventually(t, func() error {
		if produceOneByOne(t, s, 20); s.Metrics().Sum("firn_telemetry_failing") != 2 {
			return errors.New("not both signals are failing")
		}
		return nil
	})
	s.Stop()
	for _, signal := range []string{"metrics", "traces"} {
		if n := strings.Count(s.Log(), "the OTLP collector takes no "+signal); n != 1 {
			t.Errorf("%d warnings about %s, want 1", n, signal)
		}
	}
}

func TestAWrongVariableIsNamedAtTheStart(t *testing.T) {
	t.Parallel()
	r := firnproc.New(t, firnproc.Options{Env: []string{"OTEL_EXPORTER_OTLP_ENDPOINT=localhost:4317"}}).Refused()
	if want := "OTEL_EXPORTER_OTLP_ENDPOINT is not a URL; write http://HOST:PORT"; r.Code != 2 || !strings.Contains(r.Stderr, want) {
		t.Errorf("exit %d with %q, want 2 with %q", r.Code, r.Stderr, want)
	}
}
