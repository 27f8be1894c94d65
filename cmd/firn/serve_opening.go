package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/firnlog/firn/broker"
)

// printOpening says where the broker is, what is at stake, and what to try.
func printOpening(w io.Writer, b *broker.Broker) {
	kafka := b.Addr()
	if b.AdvertisedAddr() != kafka {
		kafka += ", advertised as " + b.AdvertisedAddr()
	}
	lag := strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(b.UploadMaxLag().String())
	loss := "the records that are not uploaded yet: the last " + lag + " (upload.max.lag.ms), or more if the bucket is down.\nA topic with a replication factor of 2 or more would lose nothing."
	if b.BucketIsLocal() {
		loss = "everything: the bucket is a directory on this machine. To keep the log in S3, add --bucket s3://NAME/PREFIX."
	}
	if b.Clustered() {
		kafka += fmt.Sprintf(", as node %d of a cluster", b.NodeID())
	}
	brokers := ""
	if b.AdvertisedAddr() != defaultListen {
		brokers = " --brokers " + b.AdvertisedAddr()
	}
	fmt.Fprintf(w, `Firn %s is ready.
  Kafka   %s
  Admin   http://%s
  Data    %s
  Bucket  %s
Losing this disk would lose %s
Try: echo hello | firn produce greetings%s && firn consume greetings%[7]s
`, buildVersion(), kafka, b.AdminAddr(), b.DataDir(), b.BucketURL(), loss, brokers)
}
