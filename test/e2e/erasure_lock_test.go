package e2e

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

func TestABucketThatWillNotDeleteBlocksAnErasureUntilItDoes(t *testing.T) {
	firnproc.Binary(t)
	server := peers.MinIO(t)

	t.Run("Object Lock", func(t *testing.T) {
		b := &bucket{t, server, "s3://locked"}
		_, err := server.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: b.name(), ObjectLockEnabledForBucket: aws.Bool(true)})
		must.Pass(t, err)
		b.lockNewObjects(&types.ObjectLockRule{DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeGovernance, Days: aws.Int32(1)}})
		newSite(b).eraseAgainstRefusal("WORM", func() {
			b.lockNewObjects(nil)
			for _, v := range b.listVersions("") {
				// What was written since has no lock, and may be gone.
				_, _ = server.Client.PutObjectRetention(t.Context(), &s3.PutObjectRetentionInput{
					Bucket: b.name(), Key: v.Key, VersionId: v.VersionId, Retention: &types.ObjectLockRetention{}, BypassGovernanceRetention: aws.Bool(true),
				})
			}
		})
	})

	t.Run("no permission", func(t *testing.T) {
		s := newSite(&bucket{t, server, server.NewVersionedBucket(t)})
		s.Env = append(s.Env, credentialsThatCannotDelete(t, server)...)
		s.eraseAgainstRefusal("AccessDenied", func() {
			s.Kill()
			s.Env = server.Env()
			s.Start()
		})
	})
}

func (s *site) eraseAgainstRefusal(cause string, relent func()) {
	s.open()
	if !strings.Contains(s.Log(), "the bucket refuses to delete") {
		s.t.Error("the broker gave no warning at its start")
	}
	bystander := recordOf("bystander", "bystander")
	s.write(recordOf(keyOf("ada"), valueOf("ada")), bystander)

	id := s.receipt("erase", "--topic", people, "--key", keyOf("ada")).ID
	if blocker := s.awaitBlocker(id, "sweep"); !strings.Contains(blocker.Detail, cause) {
		s.t.Errorf("the blocker does not name %s: %v", cause, blocker)
	}
	if r := s.Try("", "erasures", id, "--wait", "--max-wait", "200ms"); r.Code != 3 || len(s.scan(secretValues)) == 0 {
		s.t.Errorf("waiting exited %d, with the secret in %v", r.Code, s.scan(secretValues))
	}
	s.expectDiscretion()

	relent()
	s.awaitDone(id)
	s.expectGone("secret-")
	expectSame(s.t, s.readAll(0), []*kgo.Record{bystander})
}

func (b *bucket) lockNewObjects(rule *types.ObjectLockRule) {
	_, err := b.server.Client.PutObjectLockConfiguration(b.t.Context(), &s3.PutObjectLockConfigurationInput{
		Bucket: b.name(), ObjectLockConfiguration: &types.ObjectLockConfiguration{ObjectLockEnabled: types.ObjectLockEnabledEnabled, Rule: rule},
	})
	must.Pass(b.t, err)
}

// credentialsThatCannotDelete has MinIO issue them, and returns their variables.
func credentialsThatCannotDelete(t *testing.T, server *peers.S3Server) []string {
	const policy = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Resource":["arn:aws:s3:::*"],
		"Action":["s3:ListBucket","s3:ListBucketVersions","s3:GetObject","s3:PutObject"]}]}`
	o := server.Client.Options()
	client := sts.New(sts.Options{BaseEndpoint: o.BaseEndpoint, Region: o.Region, Credentials: o.Credentials, HTTPClient: o.HTTPClient})
	role, err := client.AssumeRole(t.Context(), &sts.AssumeRoleInput{
		RoleArn: aws.String("arn:aws:iam:::role/firn"), RoleSessionName: aws.String("firn"), Policy: aws.String(policy),
	})
	must.Pass(t, err)
	c := role.Credentials
	return []string{"AWS_ACCESS_KEY_ID=" + *c.AccessKeyId, "AWS_SECRET_ACCESS_KEY=" + *c.SecretAccessKey, "AWS_SESSION_TOKEN=" + *c.SessionToken}
}
