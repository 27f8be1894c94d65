// Package connect runs distributed Kafka Connect on the firn binary and MinIO,
// and MirrorMaker 2 between that and real Kafka. Both take their configuration
// from docs/migration.md, so the page cannot drift from what works.
package connect
