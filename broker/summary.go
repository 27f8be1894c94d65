package broker

import (
	"fmt"
	"strings"

	"github.com/firnlog/firn/broker/internal/config"
)

// Summary returns a few lines for a person to read: where the broker and its data are,
// what losing its disk would lose, and how it is open to the network. Their wording
// may change in any release.
func (b *Broker) Summary() string {
	s := b.settings
	var listeners []string
	for _, l := range b.Listeners() {
		listeners = append(listeners, describeListener(l))
	}
	kafka := strings.Join(listeners, "\n          ")
	if !b.cluster.Alone() {
		kafka += fmt.Sprintf(", as node %d of a cluster", s.NodeID)
	}
	risks := diskRisk(s)
	for _, line := range b.exposures() {
		risks += "\nWARNING: " + line + "."
	}
	return fmt.Sprintf(`  Kafka   %s
  Admin   %s
  Data    %s
  Bucket  %s
Losing this disk would lose %s
Watch it in a browser, at %[2]s
`, kafka, b.adminURL(), s.DataDir, s.Bucket, risks)
}

// diskRisk says what losing the disk would lose.
func diskRisk(s *config.Settings) string {
	lag := strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(s.UploadMaxLag.String())
	unsent := "the records that are not uploaded yet: the last " + lag + " (upload.max.lag.ms), or more if the bucket is down."
	switch {
	case isDirectory(s.Bucket):
		return "everything: the bucket is a directory on this machine. To keep the log in S3, add --bucket s3://NAME/PREFIX."
	case s.DefaultReplicationFactor > 1:
		return fmt.Sprintf("nothing of a topic with the default replication factor, %d.\nOne with a factor of 1 would lose %s", s.DefaultReplicationFactor, unsent)
	}
	return unsent + "\nA topic with a replication factor of 2 or more would lose nothing."
}

func (b *Broker) adminURL() string {
	if b.settings.AdminListener.TLS != nil {
		return "https://" + b.AdminAddr()
	}
	return "http://" + b.AdminAddr()
}

func describeListener(l Listener) string {
	text := l.Addr
	if l.Name != l.Protocol {
		text += fmt.Sprintf(" (%s, %s)", l.Name, l.Protocol)
	} else if l.Protocol != "PLAINTEXT" {
		text += fmt.Sprintf(" (%s)", l.Protocol)
	}
	if l.AdvertisedAddr != l.Addr {
		text += ", advertised as " + l.AdvertisedAddr
	}
	return text
}
