package deploy

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"
)

// expect takes the text that is wanted at each path.
func (n node) expect(t *testing.T, wanted map[string]string) {
	t.Helper()
	for path, want := range wanted {
		if got := n.text(path); got != want {
			t.Errorf("%s is %q; want %q", path, got, want)
		}
	}
}

func (r release) expectObjects(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(r)), " "); got != want {
		t.Errorf("the objects are %s; want %s", got, want)
	}
}

func TestHelmLintPasses(t *testing.T) {
	t.Parallel()
	for _, values := range [][]string{nil, {leastValues}, {leastValues, threeBrokers, `podMonitor: {enabled: true, secretName: scraper}`}} {
		_, err := helm(t, "lint --strict", values...)
		must.Pass(t, err)
	}
}

func TestOneBrokerIsHardenedAndHasTimeToStop(t *testing.T) {
	t.Parallel()
	r := render(t)
	r.expectObjects(t, "Service/firn Service/firn-brokers ServiceAccount/firn StatefulSet/firn")
	r.pod().expect(t, map[string]string{
		"terminationGracePeriodSeconds": "600", "enableServiceLinks": "false", "automountServiceAccountToken": "false",
		"securityContext runAsNonRoot": "true", "securityContext seccompProfile type": "RuntimeDefault",
		"securityContext fsGroup": strings.Split(readImage(t).last["USER"][0], ":")[1],
	})
	r.container().at("securityContext").expect(t, map[string]string{
		"allowPrivilegeEscalation": "false", "readOnlyRootFilesystem": "true", "capabilities drop": "[ALL]",
	})
	for _, volume := range r.pod().list("volumes") {
		if mode := volume.number("secret defaultMode"); mode != 0o440 {
			t.Errorf("the files of %s have the mode %o", volume.text("name"), mode)
		}
	}
	// Only readiness may wait for a recovery.
	r.container().expect(t, map[string]string{
		"startupProbe httpGet path": "/healthz", "livenessProbe httpGet path": "/healthz", "readinessProbe httpGet path": "/readyz",
		"readinessProbe initialDelaySeconds": "",
	})
}

func TestManyBrokersAreSpreadAndGoOneAtATime(t *testing.T) {
	t.Parallel()
	r := render(t, threeBrokers, `{zoneSpread: DoNotSchedule, podMonitor: {enabled: true, secretName: scraper}, podLabels: {team: a}}`)
	r.expectObjects(t, "PodDisruptionBudget/firn PodMonitor/firn Service/firn Service/firn-brokers ServiceAccount/firn StatefulSet/firn")
	r.statefulSet().expect(t, map[string]string{"replicas": "3", "persistentVolumeClaimRetentionPolicy whenScaled": "Retain"})
	r["PodDisruptionBudget/firn"].expect(t, map[string]string{"spec maxUnavailable": "1"})
	r.container().expect(t, map[string]string{"readinessProbe initialDelaySeconds": "30"}) // both an update and a drain wait for that
	r["Service/firn-brokers"].expect(t, map[string]string{"spec publishNotReadyAddresses": "true"})
	r["Service/firn"].expect(t, map[string]string{"spec publishNotReadyAddresses": ""})
	r["PodMonitor/firn"].list("spec podMetricsEndpoints")[0].list("relabelings")[0].expect(t, map[string]string{"targetLabel": "job", "replacement": "firn/streams/firn"})
	zones := r.pod().list("topologySpreadConstraints")[1]
	zones.expect(t, map[string]string{"topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule"})

	other := renderAs(t, "audit")["StatefulSet/audit-firn"].at("spec template metadata labels")
	for name, selector := range map[string]node{
		"set": r.statefulSet().at("selector matchLabels"), "budget": r["PodDisruptionBudget/firn"].at("spec selector matchLabels"),
		"monitor": r["PodMonitor/firn"].at("spec selector matchLabels"), "spread": zones.at("labelSelector matchLabels"),
		"bootstrap": r["Service/firn"].at("spec selector"), "headless": r["Service/firn-brokers"].at("spec selector"),
	} {
		if !selector.selects(r.statefulSet().at("template metadata labels")) || other.value == nil || selector.selects(other) {
			t.Errorf("the selector of the %s, %v, is not for this release's pods alone", name, selector.value)
		}
	}
}

func TestThePodsRunAsTheAccountThatHasTheRole(t *testing.T) {
	t.Parallel()
	const role = "arn:aws:iam::123456789012:role/firn"
	r := render(t, `serviceAccount: {name: brokers, roleArn: "`+role+`", annotations: {a: b}}`)
	r["ServiceAccount/"+r.pod().text("serviceAccountName")].at("metadata annotations").expect(t, map[string]string{"eks.amazonaws.com/role-arn": role, "a": "b"})
	r.container().named("env", "AWS_REGION").expect(t, map[string]string{"value": "us-east-1"})

	r = render(t, `serviceAccount: {create: false, name: mine}`)
	r.expectObjects(t, "Service/firn Service/firn-brokers StatefulSet/firn")
	r.pod().expect(t, map[string]string{"serviceAccountName": "mine"})
}

func TestAChangeToTheBrokersRollsThemAndScalingDoesNot(t *testing.T) {
	t.Parallel()
	before := render(t, threeBrokers).statefulSet().at("template")
	for change, rolls := range map[string]bool{
		`settings: {num.partitions: 6}`:                                    true,
		`serviceAccount: {roleArn: "arn:aws:iam::123456789012:role/firn"}`: true,
		`replicas: 5`: false,
		`replicas: 1`: false,
	} {
		if after := render(t, threeBrokers, change).statefulSet().at("template"); reflect.DeepEqual(before, after) == rolls {
			t.Errorf("whether %s rolls the pods: want %v", change, rolls)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	t.Parallel()
	const text = "a: \"b\" 'c' \\n {{ fail 1 }} $(POD_IP) $$ é # &d\n---\nkind: Secret"
	quoted, _ := json.Marshal(text)
	r := render(t, threeBrokers, strings.ReplaceAll(`
settings: {super.users: TEXT}
etcd: {prefix: TEXT, user: TEXT, passwordSecretName: "007"}
serviceAccount: {name: "true", annotations: {note: TEXT}}
podAnnotations: {note: TEXT}
extraEnv: [{name: OTEL_RESOURCE_ATTRIBUTES, value: TEXT}]
extraVolumes: [{name: more, configMap: {name: more}}]
extraVolumeMounts: [{name: more, mountPath: TEXT}]
tolerations: [{key: TEXT}]`, "TEXT", string(quoted)))

	var args []string
	for _, arg := range r.container().list("args") {
		args = append(args, expand(arg.value.(string), map[string]string{"POD_IP": "10.0.0.1"}))
	}
	for _, flag := range []string{"--set=super.users=", "--etcd-prefix=", "--etcd-user="} {
		if !slices.Contains(args, flag+text) {
			t.Errorf("%s lacks the text, in %q", flag, args)
		}
	}
	for _, n := range []node{
		r["ServiceAccount/true"].at("metadata annotations note"), r.statefulSet().at("template metadata annotations note"),
		r.container().named("env", "OTEL_RESOURCE_ATTRIBUTES").at("value"), r.container().named("volumeMounts", "more").at("mountPath"),
		r.pod().list("tolerations")[0].at("key"),
	} {
		n.expect(t, map[string]string{"": text})
	}
	if r.pod().at("serviceAccountName").value != "true" || r.pod().named("volumes", "etcd-password").at("secret secretName").value != "007" {
		t.Errorf("a name is no longer a string, in %v", r.pod().value)
	}
}

func TestTheNotesSayWhereToConnectAndWhatIsUnprotected(t *testing.T) {
	t.Parallel()
	notes := func(values string) string {
		text, err := helm(t, "install firn --dry-run=client", leastValues, values)
		must.Pass(t, err)
		_, text, _ = strings.Cut(text, "\nNOTES:")
		return text
	}
	safe := notes("")
	expectIn(t, safe, "firn.streams.svc.cluster.local:9092, with SASL_SSL", "exec firn-0 -- firn status", "https://127.0.0.1:9192")
	if strings.Contains(safe, "WARNING") {
		t.Errorf("the defaults get a warning:\n%s", safe)
	}
	expectIn(t, notes(`{auth: {enabled: false, secretName: ""}, tls: {enabled: false, secretName: ""}, takeOver: true}`),
		"with PLAINTEXT", "auth is off", "TLS is off", "takeOver is on")
}
