package telemetry

import (
	"log/slog"
	"maps"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

func TestWithoutALoggerOrMeterNothingIsRecorded(t *testing.T) {
	if Logger(nil).Enabled(t.Context(), slog.LevelError) || Logger(slog.Default()) != slog.Default() {
		t.Error("want a silent logger for nil, and any other left alone")
	}
	if For(nil).Counter("firn.test", "1", "").Enabled(t.Context()) {
		t.Error("a counter without a meter is enabled")
	}
}

func TestEachInstrumentReachesTheReader(t *testing.T) {
	ctx, reader := t.Context(), sdk.NewManualReader()
	m := For(sdk.NewMeterProvider(sdk.WithReader(reader)).Meter("test"))
	m.Counter("counter", "By", "").Add(ctx, 3)
	m.UpDown("updown", "1", "").Add(ctx, -2)
	m.Seconds("seconds", "").Record(ctx, 0.0002)
	m.Gauge("gauge", "1", "", func(observe func(int64, ...attribute.KeyValue)) { observe(7, attribute.String("tier", "head")) })
	m.Counter("not a name", "1", "").Add(ctx, 1) // must not fail the caller

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		t.Fatal(err)
	}
	got := map[string]int64{}
	for _, metric := range collected.ScopeMetrics[0].Metrics {
		switch data := metric.Data.(type) {
		case metricdata.Sum[int64]:
			got[metric.Name] = data.DataPoints[0].Value
		case metricdata.Gauge[int64]:
			got[metric.Name+" "+data.DataPoints[0].Attributes.Encoded(attribute.DefaultEncoder())] = data.DataPoints[0].Value
		case metricdata.Histogram[float64]:
			got[metric.Name+" under half a millisecond"] = int64(data.DataPoints[0].BucketCounts[1])
		}
	}
	delete(got, "not a name")
	if want := (map[string]int64{"counter": 3, "updown": -2, "gauge tier=head": 7, "seconds under half a millisecond": 1}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
