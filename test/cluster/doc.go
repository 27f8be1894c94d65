// Package cluster tests firn processes as a cluster, on a real etcd and MinIO.
//
// Each scenario runs under an idempotent producer, a transactional one and a consumer
// group, and ends by comparing the logs with what those clients were told.
package cluster
