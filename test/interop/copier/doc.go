// Package copier runs Apache Kafka's TransactionalMessageCopier against the firn
// binary on MinIO, and kills the broker under it.
package copier
