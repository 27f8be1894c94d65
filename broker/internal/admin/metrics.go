package admin

import (
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/firnlog/firn/internal/telemetry"
)

// maxScrapes bounds the requests for /metrics that are answered at once.
const maxScrapes = 8

// metrics has a registry of its own, so that brokers in one process do not mix.
// Values are collected only when they are asked for.
type metrics struct {
	provider *sdk.MeterProvider
	meter    metric.Meter
	handler  http.Handler
}

func newMetrics(version string) (*metrics, error) {
	registry := prometheus.NewRegistry()
	prefixed := prometheus.WrapRegistererWithPrefix("firn_", registry)
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutTargetInfo(), exporter.WithoutScopeInfo())
	err = errors.Join(err,
		prefixed.Register(collectors.NewGoCollector()),
		prefixed.Register(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})))
	if err != nil {
		return nil, err
	}

	m := &metrics{
		provider: sdk.NewMeterProvider(sdk.WithReader(reader)),
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
	}
	m.meter = m.provider.Meter("github.com/firnlog/firn")
	telemetry.For(m.meter).Gauge("firn.build.info", "", "Always 1, with the broker's version.",
		func(observe func(int64, ...attribute.KeyValue)) { observe(1, attribute.String("version", version)) })
	return m, nil
}

func (m *metrics) close() { _ = m.provider.Shutdown(context.Background()) }
