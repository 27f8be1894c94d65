// Package tools runs Apache Kafka's own command-line tools against the firn
// binary on MinIO, and checks what they print.
package tools
