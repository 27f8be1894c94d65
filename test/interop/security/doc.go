// Package security tests real clients and Kafka's own tools against the firn
// binary, with TLS, each way to log in, and ACLs. All share one broker, which has
// a listener for each protocol, and one JVM.
package security
