// Package streams runs a Kafka Streams application, app/Counts.java, with
// exactly_once_v2 against the firn binary on MinIO.
package streams
