package deploy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/must"

	"sigs.k8s.io/yaml"
)

func TestWithNoValuesEveryRequiredOneIsNamedAtOnce(t *testing.T) {
	t.Parallel()
	_, err := helm(t, "template firn")
	expectIn(t, fmt.Sprint(err), "image.repository", "bucket.url", "bucket.region", "auth.secretName", "tls.secretName",
		"firn.streams.svc.cluster.local and *.firn-brokers.streams.svc.cluster.local")
}

func TestAWrongValueFailsTheRender(t *testing.T) {
	t.Parallel()
	const (
		etcd = `endpoints: ["http://etcd:2379"]`
		role = `roleArn: "arn:aws:iam::123456789012:role/firn"`
	)
	for values, want := range map[string]string{
		`replicaCount: 3`:                    "'replicaCount' not allowed",
		`auth: {enable: false}`:              "'enable' not allowed",
		`auth: {enabled: "false"}`:           "/auth/enabled",
		`auth: {enabled: null}`:              "missing property 'enabled'",
		`tls: null`:                          "missing property 'tls'",
		`replicas: -1`:                       "/replicas",
		`replicationFactor: 0`:               "/replicationFactor",
		`log: {level: verbose}`:              "'debug', 'info'",
		`resources: {limits: {memory: 2GB}}`: "/resources/limits/memory",
		`extraEnv: [{name: A, value: 1}]`:    "/extraEnv/0/value",
		`image: {tag: 1.10}`:                 "/image/tag",

		`image: {repository: "registry.example/firn:1.0"}`: "write them as",
		`terminationGracePeriodSeconds: 30`:                "give 60 or more",
		`persistence: {size: 100}`:                         "such as 100Gi",
		`podLabels: {app.kubernetes.io/name: other}`:       "by which the chart finds its pods",
		`extraEnv: [{name: AWS_REGION, value: eu-west-1}]`: "is set already",
		`extraEnv: [{name: FIRN_NODE_ID, value: "7"}]`:     "the chart gives Firn its flags",
		`extraVolumes: [{name: tls}]`:                      "choose another name",
		`fullnameOverride: 1st`:                            "with a letter first",
		`fullnameOverride: ` + strings.Repeat("a", 53):     "at most 52",
		`auth: {secretName: "Hunter2!"}`:                   "auth.secretName is not a name",

		`bucket: {url: null}`:                                          "s3://NAME",
		`bucket: {url: my-bucket}`:                                     "s3://NAME",
		`bucket: {url: "file:///var/lib/firn/bucket"}`:                 "s3://NAME",
		`bucket: {endpoint: "minio:9000"}`:                             "http://HOST:PORT",
		`bucket: {endpoint: "http://a:Hunter2@minio:9000"}`:            "http://HOST:PORT",
		`bucket: {region: us-east-1a}`:                                 "such as us-east-1",
		`serviceAccount: {roleArn: firn}`:                              "arn:aws:iam::ACCOUNT:role/NAME",
		`serviceAccount: {create: false}`:                              "set serviceAccount.name",
		`serviceAccount: {create: false, name: a, ` + role + `}`:       "annotate your own",
		`{bucket: {secretName: keys}, serviceAccount: {` + role + `}}`: "keep one",

		`auth: {enabled: false}`:      "auth.secretName would protect nothing",
		`tls: {enabled: false}`:       "tls.secretName would protect nothing",
		`podMonitor: {enabled: true}`: "podMonitor.secretName is required",

		`replicas: 3`:                                            "set etcd.endpoints",
		`etcd: {caSecretName: ca}`:                               "need etcd.endpoints",
		`etcd: {endpoints: "http://etcd:2379"}`:                  "want array",
		`etcd: {endpoints: [etcd]}`:                              "etcd.endpoints[0] must be",
		`etcd: {endpoints: ["http://a:Hunter2@etcd:2379"]}`:      "with no user in it",
		`etcd: {endpoints: ["http://a:2379", "https://b:2379"]}`: "mixes http and https",
		`etcd: {` + etcd + `, certSecretName: client}`:           "with https://",
		`etcd: {` + etcd + `, user: firn}`:                       "or neither",

		`settings: {listeners: "PLAINTEXT://:9092"}`:        "the chart sets it",
		`settings: {default.replication.factor: 1}`:         "use replicationFactor",
		`settings: {authorizer.class.name: ""}`:             "use the values under auth",
		`settings: {superuser.password: Hunter2}`:           "it is a secret",
		`settings: {num: {partitions: 6}}`:                  "escape its dots",
		`settings: {"num.partitions=6": ""}`:                "write NAME: VALUE",
		`settings: {log.cleanup.policy: [compact]}`:         "with commas",
		`settings: {log.retention.ms: 9223372036854775807}`: "put it in quotes",
	} {
		_, err := helm(t, "template firn", leastValues, values)
		if message := fmt.Sprint(err); !strings.Contains(message, want) || strings.Contains(message, "Hunter2") {
			t.Errorf("%s gives %s; want %q, and no secret", values, message, want)
		}
	}
}

func TestTheManualHasEveryValue(t *testing.T) {
	var values map[string]any
	must.Pass(t, yaml.Unmarshal([]byte(must.Read(t, chart, "values.yaml")), &values))
	page := must.Read(t, root, "docs/deploy.md")
	for name, value := range values {
		if strings.Contains(page, "`"+name+"`") {
			continue
		}
		section, _ := value.(map[string]any)
		if len(section) == 0 {
			t.Errorf("docs/deploy.md lacks %s", name)
		}
		for key := range section {
			if !strings.Contains(page, "`"+name+"."+key+"`") {
				t.Errorf("docs/deploy.md lacks %s.%s", name, key)
			}
		}
	}
}
