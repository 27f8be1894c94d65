package main

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

var errDenied = errors.New("is denied")

func isDenial(err error) bool {
	return errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.ClusterAuthorizationFailed)
}

// refusal explains why a request failed that needs an operation on a topic, or
// with no topic on the cluster. The broker's code for a denial names neither.
// Otherwise it prefers the broker's own words to the general text of its code.
func (c *client) refusal(err error, message, operation, topic string) error {
	switch {
	case isDenial(err):
		return c.flags.access.denial(operation, topic)
	case err != nil && message != "":
		return errors.New(message)
	}
	return err
}

func (a *access) denial(operation, topic string) error {
	resource, flag := "the cluster", "--cluster"
	if topic != "" {
		resource, flag = fmt.Sprintf("topic %q", topic), "--topic "+topic
	}
	who, principal := "User:"+a.user, "User:"+a.user
	switch {
	case a.user != "":
	case a.hasCertificate && a.askedForCertificate.Load(): // only the broker knows how it maps the subject
		who, principal = "the certificate's principal", "User:NAME"
	default:
		return fmt.Errorf("User:ANONYMOUS %w %s on %s; use a port with SASL and --user, or one that asks for --tls-cert", errDenied, operation, resource)
	}
	return fmt.Errorf("%s %w %s on %s; unless an ACL forbids it, an admin can allow it with 'kafka-acls --add --allow-principal %s --operation %[3]s %[6]s'",
		who, errDenied, operation, resource, principal, flag)
}
