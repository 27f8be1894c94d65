// Package limits tests that the firn binary serves a good client among bad ones.
// The same at full size, with its memory, is BenchmarkSiege in test/bench.
package limits
