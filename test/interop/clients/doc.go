// Package clients tests real Kafka clients against the firn binary and MinIO.
// Run one client's share with
//
//	go test ./test/interop/clients -run //sarama
//
// Each client has a small program under drivers, and all of those are used alike:
//
//	DRIVER BROKER CLIENT-ID produce TOPIC CODEC...
//	DRIVER BROKER CLIENT-ID read TOPIC OFFSET MAX-BYTES
//	DRIVER BROKER CLIENT-ID join TOPIC GROUP
//
// produce takes lines of "KEY VALUE" from stdin, sends them all to partition 0
// in the first codec, to partition 1 in the second and so on, and exits 0 once
// they are acknowledged.
//
// read consumes partition 0 from OFFSET, asking for at most MAX-BYTES of it in a
// fetch, and exits at the first error that the client reports. join consumes as
// a member of GROUP, from the start if nothing is committed, and commits as it
// goes. Both close the client and exit 0 on SIGTERM. They print a line
//
//	record PARTITION OFFSET KEY VALUE
//
// for each record. Java's read also prints "end OFFSET" when position() has
// reached endOffsets(). Logs go to stderr.
//
// If DRIVER_USER is set, the drivers for Python, kafkajs, sarama and kafka-go log
// in over SASL_SSL, with DRIVER_PASSWORD, and trust the PEM file DRIVER_CA.
//
// Drivers leave a client's defaults alone, but for shortening its intervals.
package clients
