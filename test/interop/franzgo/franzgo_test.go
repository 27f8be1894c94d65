package franzgo

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	kgoPackage = "github.com/twmb/franz-go/pkg/kgo"

	// wantPassed counts top-level tests. It changes with franz-go's version, or when Firn learns more.
	wantPassed = 29
	// records is how many pass through each chain of consumer groups.
	records = 50_000
	// maxOutput is how much of the end of a failed test's output is printed.
	maxOutput = 8 << 10
)

const (
	noShareGroups  = "it needs share groups: ShareFetch and ShareAcknowledge"
	noHeartbeatAPI = "it needs the newer group protocol: ConsumerGroupHeartbeat"
)

// skipping are the tests that skip themselves, having read ApiVersions. No other may.
var skipping = map[string]string{
	"TestShareGroup":                           noShareGroups,
	"TestShareGroupETL":                        noShareGroups,
	"TestShareGroupAckOnClose":                 noShareGroups,
	"TestShareGroupOffsetsAdmin":               noShareGroups,
	"TestConsumeRegexShareSkipsInternal":       noShareGroups,
	"Test848RegexBrokerResolves":               noHeartbeatAPI,
	"TestGroupSimple/848":                      noHeartbeatAPI,
	"TestGroupETL/range/848":                   noHeartbeatAPI,
	"TestGroupETL/sticky/848":                  noHeartbeatAPI,
	"TestGroupETL/sticky/848/static":           noHeartbeatAPI,
	"TestTxnEtl/range/848":                     noHeartbeatAPI,
	"TestTxnEtl/sticky/848":                    noHeartbeatAPI,
	"TestTxnEtl/sticky/848/static":             noHeartbeatAPI,
	"TestIssueProduceBrokerTooOldFailsRecords": "it needs a broker that does not advertise Produce v2; Firn does, as Kafka does",
}

func TestFranzGoIntegrationTestsPass(t *testing.T) {
	s3 := peers.MinIO(t)
	b := firnproc.Start(t, firnproc.Options{
		Bucket: s3.NewBucket(t), Endpoint: s3.Endpoint, Env: s3.Env(),
		// With small segments, groups read records that have gone to the bucket.
		Settings: []string{"group.initial.rebalance.delay.ms=0", "log.segment.bytes=262144", "log.local.retention.bytes=1"},
	})

	tests := brokerTests(t)
	results := run(t, b.Addr, tests)

	passed := 0
	for _, name := range slices.Sorted(maps.Keys(results)) {
		switch r := results[name]; {
		case r.action == "skip" && skipping[name] != "":
			t.Logf("%s is skipped: %s", name, skipping[name])
		case r.action != "pass":
			t.Errorf("%s ended with %q:\n%s", name, r.action, tail(r.output))
		case slices.Contains(tests, name):
			passed++
		}
	}
	for name := range skipping {
		if results[name].action != "skip" {
			t.Errorf("%s did not skip itself: take it off the list", name)
		}
	}
	if passed != wantPassed {
		t.Errorf("%d of the %d tests passed, want %d", passed, len(tests), wantPassed)
	}
	if b.Metrics().Sum("firn_tiering_uploaded_bytes_total") == 0 {
		t.Error("no record went to the bucket")
	}
	b.Stop()
}

type result struct {
	action string // the last: pass, fail or skip, unless it never ended
	output []byte
}

// run returns the result of each test and subtest, and of the whole package under its own name.
func run(t *testing.T, addr string, tests []string) map[string]result {
	cmd := peers.Command(t, "go", "test", "-json", "-count=1", "-vet=off", "-timeout", (2 * firnproc.Patience).String(),
		"-parallel=4", "-run", "^("+strings.Join(tests, "|")+")$", kgoPackage)
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "KGO_") })
	cmd.Env = append(cmd.Env, "KGO_SEEDS="+addr, "KGO_TEST_RF=1", "KGO_TEST_RECORDS="+strconv.Itoa(records))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Errorf("go test: %v\n%s", err, &stderr)
	}

	results := map[string]result{}
	for events := json.NewDecoder(bytes.NewReader(stdout)); events.More(); {
		event := struct{ Test, Action, Output string }{Test: kgoPackage}
		if err := events.Decode(&event); err != nil {
			t.Fatal(err)
		}
		r := results[event.Test]
		if r.output = append(r.output, event.Output...); event.Output == "" {
			r.action = event.Action
		}
		results[event.Test] = r
	}
	return results
}

func tail(output []byte) []byte { return output[max(len(output)-maxOutput, 0):] }
