// Package e2e tests the firn binary as its users run it: with real clients, on
// a real disk, against MinIO.
//
// The random tests log their seed. Choose another with
//
//	go test ./test/e2e -seed 7
package e2e
