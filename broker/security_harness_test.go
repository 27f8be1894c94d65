package broker

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func upsertion(user, password string, mechanism int8) kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
	hash, salt := sha256.New, []byte("salt of "+user)
	if mechanism == 2 {
		hash = sha512.New
	}
	salted, _ := pbkdf2.Key(hash, password, salt, 4096, hash().Size()) // it fails only on a length
	return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: user, Mechanism: mechanism, Iterations: 4096, Salt: salt, SaltedPassword: salted}
}

// setUser takes 1 for SCRAM-SHA-256, and 2 for SCRAM-SHA-512.
func (c *client) setUser(user, password string, mechanism int8) int16 {
	c.t.Helper()
	req := &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{upsertion(user, password, mechanism)}}
	return ask[*kmsg.AlterUserSCRAMCredentialsResponse](c, req).Results[0].ErrorCode
}

func (c *client) mechanismsOf(user string) (mechanisms []int8) {
	c.t.Helper()
	req := &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: user}}}
	for _, info := range ask[*kmsg.DescribeUserSCRAMCredentialsResponse](c, req).Results[0].CredentialInfos {
		mechanisms = append(mechanisms, info.Mechanism)
	}
	return mechanisms
}
