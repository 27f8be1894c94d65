// Package franzgo runs franz-go's own integration tests, at the version in
// go.mod, against the firn binary on MinIO.
package franzgo
