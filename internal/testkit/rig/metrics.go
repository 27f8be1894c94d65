package rig

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

type metrics struct {
	reader *sdk.ManualReader
	meter  metric.Meter
}

func newMetrics() *metrics {
	reader := sdk.NewManualReader()
	return &metrics{reader, sdk.NewMeterProvider(sdk.WithReader(reader)).Meter("rig")}
}

// Metric sums the series of a counter or gauge that have all the given labels,
// written as "name=value".
func (r *Rig) Metric(name string, labels ...string) (sum int64) {
	r.T.Helper()
	var collected metricdata.ResourceMetrics
	r.Must(r.metrics.reader.Collect(context.Background(), &collected))
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			var points []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				points = data.DataPoints
			case metricdata.Gauge[int64]:
				points = data.DataPoints
			}
			for _, p := range points {
				if m.Name == name && hasLabels(p.Attributes, labels) {
					sum += p.Value
				}
			}
		}
	}
	return sum
}

func hasLabels(set attribute.Set, labels []string) bool {
	return !slices.ContainsFunc(labels, func(label string) bool {
		return !slices.ContainsFunc(set.ToSlice(), func(kv attribute.KeyValue) bool { return string(kv.Key)+"="+kv.Value.AsString() == label })
	})
}
