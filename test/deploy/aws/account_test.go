package aws

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

const (
	secretARN      = "arn:aws:secretsmanager:us-east-1:123456789012:secret:"
	passwordSecret = secretARN + "password-aaaaaa"
	tlsSecret      = secretARN + "tls-aaaaaa"
	etcdSecret     = secretARN + "etcd-aaaaaa"
	binaryURL      = "s3://artifacts/firn"
	domain         = "example.internal"
)

// An account is moto with what a user has before the module: a VPC, and a zone.
type account struct {
	*peers.S3Server
	t                                *testing.T
	subnets                          []string // in us-east-1a, b and c
	vpc, routeTable, zone, etcdGroup string
}

func newAccount(t *testing.T) *account {
	a := &account{S3Server: peers.Moto(t), t: t}
	a.vpc = a.newVPC()
	for i, zone := range []string{"a", "b", "c"} {
		a.subnets = append(a.subnets, a.newSubnet(a.vpc, i, zone))
	}
	a.routeTable = a.ec2("CreateRouteTable", "VpcId", a.vpc).text("routeTableId")
	a.etcdGroup = a.ec2("CreateSecurityGroup", "VpcId", a.vpc, "GroupName", "etcd", "GroupDescription", "etcd").text("groupId")
	zone := a.send("route53", http.MethodPost, "/2013-04-01/hostedzone",
		"<CreateHostedZoneRequest><Name>"+domain+"</Name><CallerReference>test</CallerReference></CreateHostedZoneRequest>")
	a.zone = strings.TrimPrefix(zone.text("HostedZone", "Id"), "/hostedzone/")
	return a
}

func (a *account) newVPC() string {
	return a.ec2("CreateVpc", "CidrBlock", "10.0.0.0/16").text("vpcId")
}

func (a *account) newSubnet(vpc string, n int, zone string) string {
	return a.ec2("CreateSubnet", "VpcId", vpc, "CidrBlock", fmt.Sprintf("10.0.%d.0/24", n), "AvailabilityZone", "us-east-1"+zone).text("subnetId")
}

// values are the least that the module takes.
func (a *account) values(bucket string) object {
	return object{
		"bucket_name": bucket, "zone_id": a.zone, "subnet_ids": a.subnets, "s3_endpoint_route_table_ids": []string{},
		"client_cidrs": []string{"10.0.0.0/16"},
		"binary":       object{"url": binaryURL, "sha256": strings.Repeat("0", 64)},
		"secrets":      object{"admin_password": passwordSecret, "tls": tlsSecret},
	}
}

func (a *account) ec2(action string, pairs ...string) node { return a.query("ec2", action, pairs...) }

func (a *account) query(service, action string, pairs ...string) node {
	form := url.Values{"Action": {action}, "Version": {"2016-11-15"}}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return a.send(service, http.MethodPost, "/", form.Encode())
}

// send does without an SDK for each service: moto reads from a signature only which one is meant.
func (a *account) send(service, method, path, body string) (answer node) {
	t := a.t
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, a.Endpoint+path, strings.NewReader(body))
	must.Pass(t, err)
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	if path == "/" {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	must.Pass(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must.Pass(t, err)
	if resp.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s %s: %s\n%s", method, path, body, resp.Status, data)
	}
	if len(data) > 0 {
		must.Pass(t, xml.Unmarshal(data, &answer))
	}
	return answer
}

// A node is an element of an answer.
type node struct {
	XMLName  xml.Name
	Text     string `xml:",chardata"`
	Children []node `xml:",any"`
}

// all returns the outermost elements of the first name, and within them those of the next.
func (n node) all(names ...string) (found []node) {
	if len(names) == 0 {
		return []node{n}
	}
	for _, child := range n.Children {
		if child.XMLName.Local == names[0] {
			found = append(found, child.all(names[1:]...)...)
		} else {
			found = append(found, child.all(names...)...)
		}
	}
	return found
}

// text joins the texts of all with spaces.
func (n node) text(names ...string) string {
	var texts []string
	for _, found := range n.all(names...) {
		texts = append(texts, strings.TrimSpace(found.Text))
	}
	return strings.Join(texts, " ")
}

func (a *account) bucketPolicy(bucket string) any {
	out, err := a.Client.GetBucketPolicy(a.t.Context(), &s3.GetBucketPolicyInput{Bucket: &bucket})
	must.Pass(a.t, err)
	return fromJSON[any](a.t, *out.Policy)
}

// policy returns the text of a managed policy.
func (a *account) policy(name string) string {
	text, err := url.PathUnescape(a.query("iam", "GetPolicyVersion", "PolicyArn", "arn:aws:iam::123456789012:policy/"+name, "VersionId", "v1").text("Document"))
	must.Pass(a.t, err)
	return text
}
