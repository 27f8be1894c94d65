// Package differential sends the same requests to Firn, on MinIO, and to real
// Apache Kafka, and compares the answers field by field.
//
// A scenario is a function that sends requests, good and bad, and states no
// expectation: Kafka's answers are the expectation. It runs on each broker once
// for every version that Firn advertises of its APIs. An advertised version
// that no scenario reaches fails the test.
//
// A difference fails the test too, unless it is in the list of accepted ones.
// That list has the same subjects as the table in docs/compatibility.md, and an
// entry that no longer occurs must go.
//
// To cover a new API, write its scenarios and add them to the table. To run one:
//
//	go test ./test/interop/differential -run 'TestAnswersMatchKafka/bad_batches'
package differential
