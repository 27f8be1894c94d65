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
// TestAccess does the same with SASL and ACLs. Its table has a row for every API,
// with the least ACLs that a request takes, and each row is sent at every version
// by users who have them and by users who do not. Its scenarios do state what they
// expect, so the half that runs on Firn needs neither Kafka nor MinIO.
//
// To cover a new API, write its scenarios and its row. To run one of each:
//
//	go test ./test/interop/differential -run 'TestAnswersMatchKafka/bad_batches'
//	go test ./test/interop/differential -run 'TestAccess/Firn/Produce'
package differential
