package telemetry

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	dashboardPath, alertsPath = "../../deploy/monitoring/dashboard.json", "../../deploy/monitoring/alerts.yml"
	docs                      = "../../docs/"
)

var (
	metricName = regexp.MustCompile(`\bfirn_[a-z0-9_]*[a-z0-9]\b`)
	alertName  = regexp.MustCompile(`alert: (\w+)`)
)

// rare are the metrics that only a refusal, a rebalance or a collector brings forth.
var rare = []string{"firn_group_refusals_total", "firn_group_rebalances_total", "firn_transaction_refusals_total", "firn_kafka_connections_dropped_total", "firn_telemetry_failing"}

func TestWhatNamesMetricsMatchesABroker(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.live(t)
	scraped := s.Metrics()
	exists := map[string]bool{}
	for series := range scraped {
		name, _, _ := strings.Cut(series, "{")
		exists[name] = true
	}

	t.Run("the dashboard and the alerts", func(t *testing.T) {
		for _, path := range []string{dashboardPath, alertsPath} {
			names := metricName.FindAllString(must.Read(t, path), -1)
			if len(names) < 20 {
				t.Errorf("%s names only %q", path, names)
			}
			for _, name := range names {
				if !exists[name] {
					t.Errorf("%s names %s, which does not exist", path, name)
				}
			}
		}
	})
	t.Run("the manual", func(t *testing.T) {
		pages, _ := filepath.Glob(docs + "*.md")
		for _, page := range pages {
			for _, name := range metricName.FindAllString(must.Read(t, page), -1) {
				if !exists[name] && !exists[name+"_count"] && !slices.Contains(rare, name) {
					t.Errorf("%s names %s, which does not exist", page, name)
				}
			}
		}
		listed := metricName.FindAllString(must.Read(t, docs+"telemetry.md"), -1)
		for name := range exists {
			family := regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")
			if !strings.HasPrefix(name, "firn_go_") && !strings.HasPrefix(name, "firn_process_") && !slices.Contains(listed, family) {
				t.Errorf("docs/telemetry.md lacks %s", family)
			}
		}
	})
	t.Run("each alert fires for its trouble and no other", func(t *testing.T) { testAlerts(t, scraped) })
}

// troubles has the series that set off each alert, in promtool's notation, for an hour.
// An alert's name may be followed by that of a case.
var troubles = map[string]map[string]string{
	"FirnDown":                  {`up`: "0x60"},
	"FirnPartitionsLeaderless":  {`firn_cluster_leaderless`: "3x60"},
	"FirnPartitionStopped":      {`firn_partition_failing{partition="a-0",work="stopped"}`: "1x60"},
	"FirnEtcdUnreachable":       {`firn_cluster_etcd_unreachable`: "1x60"},
	"FirnCoordinatorFailing":    {`firn_transaction_failing{partition="a-0",work="marker"}`: "1x60"},
	"FirnBucketFailing":         {`firn_broker_failing{work="bucket"}`: "1x60", `firn_bucket_errors_total{operation="get",reason="failed"}`: "0+5x60"},
	"FirnBucketDenied":          {`firn_bucket_errors_total{operation="delete",reason="denied"}`: "0x55 1x5"},
	"FirnBucketThrottled":       {`firn_s3_requests_total{action="PutObject",status="503"}`: "0+5x60", `firn_s3_requests_total{action="PutObject",status="200"}`: "0+100x60"},
	"FirnUploadsBehind":         {`firn_tiering_backlog_age_seconds{durability="disk"}`: "0+60x60"},
	"FirnDiskNearlyFull":        {`firn_tiering_backlog_bytes{durability="disk"}`: "900000x60", `firn_disk_budget_bytes`: "1000000x60"},
	"FirnDiskFailing":           {`firn_head_failures_total`: "0x55 1x5"},
	"FirnDataDamaged":           {`firn_tiering_damaged_total`: "0x30 1x30"},
	"FirnBackgroundWorkFailing": {`firn_partition_failing{partition="a-0",work="upload"}`: "1x60", `firn_broker_failing{work="topic-deletion"}`: "1x60"},
	"FirnGarbageNotDeleted":     {`firn_tiering_garbage_age_seconds`: "0+60x60"},
	"FirnDeadlineMissed":        {`firn_compaction_deadlines_missed_total`: "0x30 1x30"},
	"FirnErasureBlocked":        {`firn_erasure_blocked{partition="a-0",work="sweep"}`: "1x60"},
	"FirnErasureSlow":           {`firn_erasure_oldest_age_seconds`: "86000+60x60"},
	"FirnRequestsWaitForMemory": {`firn_kafka_memory_waiting`: "4x60"},
	"FirnGroupFallingBehind":    {`firn_group_lag{group="billing"}`: "20000+500x60"},
	"FirnProduceSlow": {
		`firn_kafka_request_duration_seconds_bucket{api="Produce",le="10"}`:   "2+100x60",
		`firn_kafka_request_duration_seconds_bucket{api="Produce",le="30"}`:   "2+100x60",
		`firn_kafka_request_duration_seconds_bucket{api="Produce",le="300"}`:  "2+100x60",
		`firn_kafka_request_duration_seconds_bucket{api="Produce",le="+Inf"}`: "2+100x60",
	},
	"FirnBucketDenied before the first scrape":   {startTime: "3300x60", `firn_bucket_errors_total{operation="delete",reason="denied"}`: "_x56 1x4"},
	"FirnDiskFailing before the first scrape":    {startTime: "3300x60", `firn_head_failures_total`: "_x56 1x4"},
	"FirnDataDamaged before the first scrape":    {startTime: "3300x60", `firn_tiering_damaged_total`: "_x56 1x4"},
	"FirnDeadlineMissed before the first scrape": {startTime: "3300x60", `firn_compaction_deadlines_missed_total`: "_x56 1x4"},
	// What is usual, or long past, sets off none.
	"": {
		`firn_disk_used_bytes`: "760000x60", `firn_disk_budget_bytes`: "1000000x60",
		`firn_tiering_backlog_age_seconds{durability="disk"}`:       "900x60",
		`firn_erasure_blocked{partition="a-0",work="late-writes"}`:  "1x60",
		`firn_bucket_errors_total{operation="put",reason="failed"}`: "0x57 1x3",
		`firn_group_lag{group="billing"}`:                           "90000-500x60",

		`firn_bucket_errors_total{operation="delete",reason="denied"}`: "1x60", `firn_head_failures_total`: "1x60",
		`firn_tiering_damaged_total`: "1x60", `firn_compaction_deadlines_missed_total`: "1x60",
	},
}

const startTime = "firn_process_start_time_seconds"

// testAlerts lays each trouble over a real broker's series.
func testAlerts(t *testing.T, scraped firnproc.Metrics) {
	type object = map[string]any
	var scenarios []object
	for _, alert := range alertNames(t) {
		if troubles[alert] == nil {
			t.Errorf("nothing sets off %s", alert)
		}
	}
	for name, trouble := range troubles {
		alert, _, _ := strings.Cut(name, " ")
		values := map[string]string{"up": "1x60"}
		for series, value := range scraped {
			if !strings.HasPrefix(series, "firn_go_") && (!strings.Contains(series, "le=") || strings.Contains(series, `api="Produce"`)) {
				values[series] = fmt.Sprintf("%.0fx60", value)
			}
		}
		values[startTime] = "0x60"
		maps.Copy(values, trouble)
		var input []object
		for series, v := range values {
			name, labels, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
			input = append(input, object{"series": name + `{job="firn",instance="firn-1:9192",` + labels + "}", "values": v})
		}
		firing := []object{}
		if alert != "" {
			firing = append(firing, object{"labels": `{alertname="` + alert + `"}`, "value": 1})
		}
		scenarios = append(scenarios, object{"name": name, "interval": "1m", "input_series": input, "promql_expr_test": []object{
			{"expr": `group by (alertname) (ALERTS{alertstate="firing"})`, "eval_time": "60m", "exp_samples": firing},
		}})
	}
	rules, err := filepath.Abs(alertsPath)
	must.Pass(t, err)
	promtool(t, "test", "rules", writeJSON(t, object{"rule_files": []string{rules}, "tests": scenarios}))
}

func alertNames(t *testing.T) (names []string) {
	for _, match := range alertName.FindAllStringSubmatch(must.Read(t, alertsPath), -1) {
		names = append(names, match[1])
	}
	return names
}

func TestEachAlertIsValidAndHasASectionInTheManual(t *testing.T) {
	var sections []string
	for _, match := range regexp.MustCompile(`(?m)^### (Firn\w+)$`).FindAllStringSubmatch(must.Read(t, docs+"operations.md"), -1) {
		sections = append(sections, match[1])
	}
	if names := alertNames(t); len(names) == 0 || !slices.Equal(names, sections) {
		t.Errorf("the alerts are\n%q\nand the sections\n%q", names, sections)
	}
	promtool(t, "check", "rules", "--lint-fatal", alertsPath)
}

func TestEachQueryOfTheDashboardIsPromQL(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must.Pass(t, json.Unmarshal([]byte(must.Read(t, dashboardPath)), &dashboard))
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, map[string]string{"record": fmt.Sprint("query", len(rules)), "expr": strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")})
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no query")
	}
	promtool(t, "check", "rules", writeJSON(t, map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}}))
}

// writeJSON returns the path of a file that promtool reads as YAML.
func writeJSON(t *testing.T, value any) string {
	text, err := json.MarshalIndent(value, "", " ")
	must.Pass(t, err)
	path := filepath.Join(t.TempDir(), "input.yml")
	must.Pass(t, os.WriteFile(path, text, 0o600))
	return path
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if output, err := peers.Command(t, peers.Tool(t, "promtool"), args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}
